#include "command_files.h"

#include <stdlib.h>
#include <unistd.h>
#include <wordexp.h>

#include "scoped_handles.h"
#include "text.h"

/* A quoted word may be a command itself, as after `sh -c`. */
enum { MAX_NESTING = 2 };

#define OPERATORS "|&;()<>`\n"
/* What may stand around a path inside a word, as in --model=FILE or ark:FILE,FILE. */
#define JOINERS "=:,@"

struct scan {
    json_t *read, *written;
    int nesting;
    struct path folder; /* where `cd` has led, with a slash at its end; or empty */
    enum role { PROGRAM, WRAPPED, ARGUMENT, MODULE, CD_TARGET, TEE_TARGET } role; /* of the next word */
    bool redirected; /* the next word is output */
};

static bool is_below(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

static bool is_below_any(const char *path, const char *const *folders) {
    while (*folders && !is_below(path, *folders))
        folders++;
    return *folders != NULL;
}

const char *command_files_relative(const char *path) {
    char real[PATH_MAX];
    const char *homes[] = {getcwd(real, sizeof real), getenv("PWD")};
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        if (homes[i] && homes[i][0] == '/' && path[0] == '/' && is_below(path, homes[i]))
            path += strspn(path + strlen(homes[i]), "/") + strlen(homes[i]);
    while (strncmp(path, "./", 2) == 0)
        path += 2;
    return path;
}

struct path command_files_label(const char *path) {
    path = command_files_relative(path);
    size_t size = strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    SCOPED_BUFFER shown = {0};
    text_append_printable(&shown, slice_of(path, size));
    return path_format("%s", size ? buffer_text(&shown) : ".");
}

static const char *const no_files[] = {"/dev", "/proc", "/sys", NULL};
static const char *const programs[] = {"/bin",     "/sbin",        "/lib",       "/usr/bin", "/usr/sbin",
                                       "/usr/lib", "/usr/libexec", "/nix/store", NULL};

bool command_files_is_system(const char *path) {
    static const char *const others[] = {"/etc", "/lib64", "/usr/lib64", "/usr/share", "/var/cache", NULL};
    return command_files_relative(path) == path && !is_below(path, "/dev/shm") &&
           (is_below_any(path, no_files) || is_below_any(path, programs) || is_below_any(path, others));
}

bool command_files_is_workplace(const char *path) {
    char here[PATH_MAX];
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode) &&
           (!strchr(path + 1, '/') || !getcwd(here, sizeof here) || is_below(here, path) ||
            !command_files_relative(path)[0]);
}

static bool may_count(const char *path) {
    char real[PATH_MAX];
    struct stat found;
    if (is_below_any(path, no_files) || !realpath(path, real) || stat(real, &found) != 0 ||
        access(real, R_OK) != 0)
        return false;
    if (S_ISDIR(found.st_mode))
        return !command_files_is_workplace(real) && !is_below_any(real, programs);
    return S_ISREG(found.st_mode) && !(found.st_mode & S_IXUSR && is_below_any(real, programs));
}

static struct path locate(const struct scan *scan, const char *name) {
    return path_format("%s%s", name[0] == '/' ? "" : scan->folder.text, name);
}

static void offer(struct scan *scan, const char *name) {
    struct path path = locate(scan, name);
    if (name[0] && may_count(path.text))
        json_object_set_new(scan->read, command_files_label(path.text).text, json_string_nocheck(path.text));
}

static struct path find_program(const struct scan *scan, const char *name) {
    for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
        int size = (int)strcspn(at, ":");
        struct path path = locate(scan, PATH("%.*s%s%s", size, at, size ? "/" : "", name));
        at += size;
        struct stat found;
        if (stat(path.text, &found) == 0 && S_ISREG(found.st_mode) && access(path.text, X_OK) == 0)
            return path;
    }
    return (struct path){""};
}

struct path command_files_program(const char *name) {
    char here[PATH_MAX];
    return find_program(&(struct scan){.folder = path_format("%s/", getcwd(here, sizeof here) ? here : ".")},
                        name);
}

/* It goes by its bare name, as another machine may keep it elsewhere. */
static void offer_program(struct scan *scan, const char *name) {
    struct path path = find_program(scan, name);
    if (may_count(path.text))
        json_object_set_new(scan->read, FORMAT("$PATH/%s", command_files_label(name).text),
                            json_string_nocheck(path.text));
}

static void offer_module(struct scan *scan, const char *name) {
    struct path path = path_format("%s", name);
    for (char *dot = path.text; (dot = strchr(dot, '.'));)
        *dot = '/';
    offer(scan, path.text);
    offer(scan, PATH("%s.py", path.text));
}

static void offer_parts(struct scan *scan, const char *word) {
    if (word[0] == '-' && word[1] && word[1] != '-')
        offer(scan, word + 2);
    for (const char *at = word; *at; at += *at != '\0') {
        int size = (int)strcspn(at, JOINERS);
        offer(scan, at);
        if (at[size])
            offer(scan, PATH("%.*s", size, at));
        at += size;
    }
}

static enum role role_after(const char *program) {
    static const char *const wrappers[] = {"env",    "exec",  "nice",    "nohup", "time", "timeout",
                                           "stdbuf", "xargs", "taskset", "srun",  "uv",   "command"};
    static const char *const keywords[] = {"if", "then", "else", "elif", "while", "until", "do", "{", "!"};
    const char *name = strrchr(program, '/') ? strrchr(program, '/') + 1 : program;
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (strcmp(name, wrappers[i]) == 0)
            return WRAPPED;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcmp(name, keywords[i]) == 0)
            return PROGRAM;
    if (strcmp(name, "tee") == 0)
        return TEE_TARGET;
    if (strcmp(name, "cd") == 0)
        return CD_TARGET;
    return strchr(program, '=') ? PROGRAM : ARGUMENT;
}

static void scan_command(struct scan scan, const char *command);

static void take_word(struct scan *scan, const char *word) {
    enum role role = scan->role;
    if (scan->redirected || role == TEE_TARGET) {
        json_object_set_new(scan->written, command_files_label(locate(scan, word).text).text, json_true());
        scan->redirected = false;
        return;
    }
    if (role == CD_TARGET) {
        scan->folder = path_format("%s/", locate(scan, word).text);
        scan->role = ARGUMENT;
        return;
    }
    if (role == MODULE)
        offer_module(scan, word);
    if ((role == PROGRAM || role == WRAPPED) && !strchr(word, '/'))
        offer_program(scan, word);
    /* A bare program's name means no file of the working directory. */
    if (role != PROGRAM || scan->nesting || strpbrk(word, "/="))
        offer_parts(scan, word);
    if (scan->nesting < MAX_NESTING && strpbrk(word, " \t'\"" OPERATORS)) {
        struct scan inner = *scan;
        inner.nesting++;
        scan_command(inner, word);
    }
    if (role == PROGRAM)
        scan->role = role_after(word);
    else if (strcmp(word, "-m") == 0)
        scan->role = MODULE;
    else if (role == MODULE)
        scan->role = ARGUMENT;
}

/* wordexp() does quotes, variables, ~ and patterns. It is spared arithmetic and ${...} with an operator,
 * which can fail aloud or assign. */
static void expand_word(struct scan *scan, const char *raw) {
    bool is_plain = !strstr(raw, "$(") && !strstr(raw, "$[");
    for (const char *at = raw; (at = strstr(at, "${")); at++)
        is_plain &= at[strcspn(at, "}=?")] == '}';
    wordexp_t words = {0};
    if (is_plain && wordexp(raw, &words, WRDE_NOCMD) == 0) {
        for (size_t i = 0; i < words.we_wordc; i++)
            take_word(scan, words.we_wordv[i]);
        wordfree(&words);
        return;
    }
    size_t size = strlen(raw);
    bool is_quoted = size > 1 && strchr("'\"", raw[0]) && raw[size - 1] == raw[0];
    take_word(scan, is_quoted ? FORMAT("%.*s", (int)size - 2, raw + 1) : raw);
}

static size_t word_size(const char *text) {
    size_t size = 0;
    for (char quote = 0; text[size] && (quote || !strchr(" \t" OPERATORS, text[size])); size++) {
        if (text[size] == '\\' && quote != '\'' && text[size + 1])
            size++;
        else if (text[size] == quote)
            quote = 0;
        else if (!quote && strchr("'\"", text[size]))
            quote = text[size];
    }
    return size;
}

static void scan_command(struct scan scan, const char *command) {
    scan.role = PROGRAM;
    for (const char *at = command; *at;) {
        size_t size = word_size(at);
        if (size) {
            char *raw = strndup(at, size);
            /* The 2 of 2>FILE is no word. */
            if (raw && !(at[size] == '>' && strspn(raw, "0123456789") == size))
                expand_word(&scan, raw);
            free(raw);
        } else if (*at == '>') {
            scan.redirected = true;
            at += at[1] == '&' || at[1] == '|';
        } else if (*at == '<') {
            scan.role = ARGUMENT;
        } else if (strchr(OPERATORS, *at)) {
            scan.role = PROGRAM;
            scan.redirected = false;
        }
        at += larger(size, 1);
    }
}

/* A shell does the same as it starts, since its parent may have changed directory without saying so. */
static void correct_pwd(void) {
    const char *claimed = getenv("PWD");
    struct stat there;
    struct stat here;
    char real[PATH_MAX];
    bool is_right =
        claimed && stat(claimed, &there) == 0 && stat(".", &here) == 0 && file_is_same(&there, &here);
    if (!is_right && getcwd(real, sizeof real))
        setenv("PWD", real, 1);
}

json_t *command_files(const char *command) {
    correct_pwd();
    struct scan scan = {.read = json_object(), .written = json_object()};
    scan_command(scan, command);
    for (void *at = json_object_iter(scan.written); at; at = json_object_iter_next(scan.written, at))
        json_object_del(scan.read, json_object_iter_key(at));
    json_decref(scan.written);
    return scan.read;
}
