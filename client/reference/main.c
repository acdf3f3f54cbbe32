/* Writes the man pages when the project is built: that of phonocache from the table of commands, or, given
 * PROGRAM SECTION SUMMARY, that of another from its --help on stdin. */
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

static void begin_page(const char *program, const char *section, const char *summary) {
    printf(".TH %s %s \"\" \"phonocache " PHONOCACHE_VERSION "\"\n.SH NAME\n%s \\- %s\n", program, section,
           program, summary);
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
    begin_page("phonocache", "1", "build, inspect and move cached features for speech training");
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

static void write_page_from_help(const char *program, const char *section, const char *summary) {
    begin_page(program, section, summary);
    puts(".SH DESCRIPTION\n.nf");
    for (char line[256]; fgets(line, sizeof line, stdin);)
        print_roff(line);
    puts(".fi\n.SH SEE ALSO\n.BR phonocache (1)");
}

int main(int argc, char **argv) {
    if (argc == 4)
        write_page_from_help(argv[1], argv[2], argv[3]);
    else
        write_man_page();
    return fflush(stdout) != 0;
}
