#include "command_line.h"

#include "text.h"

static struct slice name_in(const char *word) {
    const char *name = word + strspn(word, "-");
    return slice_of(name, strcspn(name, "="));
}

static const struct option *find_long(const char *word, const struct option *known) {
    while (known->name && !slice_is(name_in(word), known->name))
        known++;
    return known->name ? known : NULL;
}

static status_t no_such_option(const char *word, const struct option *known) {
    struct suggestion suggestion = {.typed = name_in(word)};
    for (; known->name; known++)
        suggestion_offer(&suggestion, known->name);
    if (suggestion.best)
        return fail(ST_BAD_ARGUMENT, "there is no option %s; did you mean --%s?", QUOTE_TEXT(word),
                    suggestion.best);
    if (word[1] == '-')
        return fail(ST_BAD_ARGUMENT, "there is no option %s here; --help lists them", QUOTE_TEXT(word));
    return fail(ST_BAD_ARGUMENT, "there is no option %s; put -- before an argument that starts with a dash",
                QUOTE_TEXT(word));
}

status_t command_line_next(int argc, char **argv, const char *letters, const struct option *known,
                           int *code) {
    const char *word = argv[optind ? optind : 1];
    *code = getopt_long(argc, argv, FORMAT("-:%s", letters), known, NULL);
    if (*code == COMMAND_LINE_END)
        return ST_OK;
    bool is_long = strncmp(word, "--", 2) == 0;
    if (is_long ? !find_long(word, known) : *code == '?')
        return no_such_option(word, known);
    if (*code == '?')
        return fail(ST_BAD_ARGUMENT, "--%s takes no value", find_long(word, known)->name);
    return *code == ':' ? fail(ST_BAD_ARGUMENT, "a value has to follow %s", QUOTE_TEXT(word)) : ST_OK;
}

status_t command_line_number(const char *name, const char *text, double least, double most, double *number) {
    if (text && (!text_parse_number(text, number) || *number < least || *number > most))
        return fail(ST_BAD_ARGUMENT, "--%s takes a number from %g to %g, not %s", name, least, most,
                    QUOTE_TEXT(text));
    return ST_OK;
}
