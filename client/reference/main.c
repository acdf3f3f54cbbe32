/* Writes the man pages and the shell completions from the table of commands, when the project is built.
 *
 * write_reference man | bash | zsh | fish, or PROGRAM SECTION with that program's --help on stdin. */
#include <stdio.h>

#include "arguments.h"

static void print_roff(const char *text) {
    for (const char *c = text; *c; c++) {
        if ((c == text || c[-1] == '\n') && (*c == '.' || *c == '\''))
            fputs("\\&", stdout);
        fputs(*c == '-' ? "\\-" : *c == '\\' ? "\\e" : (char[]){*c, 0}, stdout);
    }
}

static void print_roff_line(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_roff(text);
    puts(after);
}

static void begin_page(const char *program, const char *section) {
    printf(".TH %s %s \"\" \"phonocache " PHONOCACHE_VERSION
           "\"\n.SH NAME\n%s \\- part of a checksummed cache for speech training\n",
           program, section, program);
}

static void print_roff_options(const struct option_spec *option) {
    for (; option && option->name; option++) {
        fputs(".TP\n", stdout);
        if (option->letter)
            printf("\\fB\\-%c\\fR, ", option->letter);
        fputs("\\fB\\-\\-", stdout);
        print_roff(option->name);
        print_roff_line("\\fR \\fI", option->value ? option->value : "", "\\fR");
        print_roff_line("", option->help, "");
    }
}

static void write_man_page(void) {
    begin_page("phonocache", "1");
    puts(".SH SYNOPSIS\n.B phonocache\n[\\-\\-dir \\fIDIR\\fR | \\-\\-socket \\fIPATH\\fR] "
         "\\fICOMMAND\\fR\n.SH OPTIONS");
    print_roff_options(global_options);
    puts(".SH COMMANDS");
    for (const struct command *const *each = commands; *each; each++) {
        printf(".SS %s ", (*each)->name);
        print_roff_line("", (*each)->usage, "");
        print_roff_line("", (*each)->summary, ".");
        print_roff_options((*each)->options);
        print_roff_line(".PP\nExample: \\fBphonocache ", (*each)->example, "\\fR");
    }
    puts(".SH ENVIRONMENT\nWithout either option the daemon is the one at \\fBPHONOCACHE_SOCKET\\fR, else "
         "the private one in\n"
         "\\fBPHONOCACHE_DIR\\fR, else the system service, else a private one in ~/.cache/phonocache.\n"
         "\\fBPHONOCACHE_PYTHON\\fR chooses the Python for producers and imports. \\fBNO_COLOR\\fR turns "
         "colour off.\n"
         ".SH EXIT STATUS\n0 for done, 1 for a failure or bad data, 2 for a mistake in usage, 3 for no "
         "daemon.\n"
         ".SH SEE ALSO\n.BR phonocached (8),\n.BR phonocache\\-espeak (1)");
}

static void write_page_from_help(const char *program, const char *section) {
    begin_page(program, section);
    puts(".SH DESCRIPTION\n.nf");
    for (char line[256]; fgets(line, sizeof line, stdin);)
        print_roff(line);
    puts(".fi\n.SH SEE ALSO\n.BR phonocache (1)");
}

static void print_option_words(const struct option_spec *option) {
    for (; option && option->name; option++)
        printf(" --%s", option->name);
}

/* The function that bash and zsh share. Datasets' names are users' text, so they never pass through compgen.
 */
static void write_candidates(void) {
    puts("_phonocache_candidates() {\n    local current=$1 word name= previous= after=0 options=\n    local "
         "-a daemon\n    daemon=()\n    shift\n"
         "    for word in \"$@\"; do\n        case $previous in\n        --dir | --socket) "
         "daemon=(\"$previous\" \"$word\") ;;\n        --timeout) ;;\n"
         "        *) case $word in -*) ;; *) if [ -z \"$name\" ]; then name=$word; else after=1; fi ;; esac "
         ";;\n"
         "        esac\n        previous=$word\n    done\n    case $name in");
    for (const struct command *const *each = commands; *each; each++) {
        printf("    %s) options='", (*each)->name);
        print_option_words((*each)->options);
        printf("'%s ;;\n", strstr((*each)->usage, "NAME") ? "" : "; after=1");
    }
    fputs("    esac\n    case $current:$previous in\n    -*) echo \"$options", stdout);
    print_option_words(global_options);
    fputs(
        "\" | tr ' ' '\\n' ;;\n    *:--dir | *:--socket) ;;\n    *) if [ -z \"$name\" ]; then printf '%s\\n'",
        stdout);
    for (const struct command *const *each = commands; *each; each++)
        printf(" %s", (*each)->name);
    puts("\n       elif [ $after = 0 ]; then phonocache \"${daemon[@]}\" --timeout 1 ls 2>/dev/null; fi ;;\n "
         "   esac\n}");
}

static void write_bash(void) {
    write_candidates();
    puts("_phonocache() {\n    local word quoted\n    COMPREPLY=()\n    while IFS= read -r word; do\n        "
         "printf -v quoted %q \"$word\"\n"
         "        [[ -n $word && $quoted == \"$2\"* ]] && COMPREPLY+=(\"$quoted\")\n"
         "    done < <(_phonocache_candidates \"$2\" \"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n}\ncomplete -o "
         "default -F _phonocache phonocache");
}

static void write_zsh(void) {
    puts("#compdef phonocache");
    write_candidates();
    puts("compadd -- ${(f)\"$(_phonocache_candidates \"$PREFIX\" \"${(@)words[2,CURRENT-1]}\")\"} || _files");
}

static void print_fish_options(const char *condition, const struct option_spec *option) {
    for (; option && option->name; option++) {
        printf("complete -c phonocache %s -l %s%s -d '", condition, option->name, option->value ? " -r" : "");
        for (const char *c = option->help; *c; c++)
            printf(*c == '\'' ? "\\%c" : "%c", *c);
        puts("'");
    }
}

static void write_fish(void) {
    print_fish_options("", global_options);
    for (const struct command *const *each = commands; *each; each++) {
        char condition[80];
        snprintf(condition, sizeof condition, "-n '__fish_seen_subcommand_from %s'", (*each)->name);
        printf("complete -c phonocache -n __fish_use_subcommand -f -a %s -d \"%s\"\n", (*each)->name,
               (*each)->summary);
        print_fish_options(condition, (*each)->options);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*write)(void);
    } kinds[] = {{"man", write_man_page}, {"bash", write_bash}, {"zsh", write_zsh}, {"fish", write_fish}};
    if (argc == 3)
        write_page_from_help(argv[1], argv[2]);
    for (size_t i = 0; argc == 2 && i < COUNT_OF(kinds); i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            kinds[i].write();
    return fflush(stdout) != 0;
}
