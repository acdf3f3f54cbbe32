/* phonocache-espeak: text to token IDs. It is a program of its own because libespeak-ng is under the GPL,
 * keeps global state, and can crash on rare input. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "capitals.h"
#include "command_line.h"
#include "defects.h"
#include "doubts.h"
#include "legibility.h"
#include "phonemizer.h"
#include "spelling.h"
#include "text.h"
#include "transcribe.h"
#include "voice.h"

enum {
    /* Part of the config, so raising it moves every dataset to a new address. */
    RULES_VERSION = 1,
    /* Raise this when a mended fault gives some texts other IDs. A build then computes its rows again in
       place. */
    REVISION = 2,
};

static const char help[] = "Usage: phonocache-espeak --voice VOICE [OPTION...]\n"
                           "\n"
                           "Reads lines of text, and prints a line of token IDs for each.\n"
                           "\n"
                           "  --voice VOICE   an espeak-ng voice, such as en-us\n"
                           "  --symbols FILE  the symbol table: a list, or a Piper voice's JSON\n"
                           "  --blank SYMBOL  put this before, between and after the symbols\n"
                           "  --bos SYMBOL    start with this\n"
                           "  --eos SYMBOL    end with this\n"
                           "  --strict        fail on a line that would get a warning\n"
                           "  --lenient       do not put a line of capitals in lower case\n"
                           "  --ipa           print the symbols instead of their IDs\n"
                           "  --config        print the settings and the symbol table as JSON\n"
                           "  --worker        serve `phonocache build` on descriptor 3\n"
                           "  --help, --version\n"
                           "\n"
                           "Example: echo 'Mind the step.' | phonocache-espeak --voice en-us\n";

struct producer {
    const char *voice;
    int mode;
    bool is_strict;
    const char *symbols_path;
    struct phonemizer phonemizer;
};

/* If it `reads_anything`, a text that the voice cannot read only gets a warning. */
static status_t read_aloud(const struct phonemizer *phonemizer, struct slice text, struct buffer *ipa,
                           json_t *warnings, bool reads_anything) {
    SCOPED_BUFFER spelt = {0};
    SCOPED_BUFFER lowered = {0};
    spelling_append(&spelt, text);
    if (!phonemizer->keeps_capitals && capitals_only(text))
        capitals_append_lower(&lowered, buffer_slice(&spelt), voice_speaks(" tr az "));
    struct slice spoken = buffer_slice(lowered.size ? &lowered : &spelt);
    status_t status = buffer_status(lowered.failed ? &lowered : &spelt);
    if (status == ST_OK && (status = legibility_check(buffer_slice(&spelt))) == ST_BAD_VALUE &&
        reads_anything)
        status = json_array_append_new(warnings, json_string(failure_text())) == 0 ? ST_OK : fail_memory();
    bool has_gap = false;
    if (status == ST_OK && (status = voice_recover()) == ST_OK)
        status = transcribe(spoken, ipa, &has_gap);
    struct failure failure;
    failure_save(&failure, status);
    status = voice_recover();
    defects_find(buffer_slice(&spelt), spoken, has_gap, warnings);
    return failure.code == ST_OK ? status : failure_restore(&failure);
}

static status_t to_ipa(const struct phonemizer *phonemizer, struct slice text, struct buffer *ipa,
                       json_t *warnings) {
    return read_aloud(phonemizer, text, ipa, warnings, false);
}

/* This is how one looks into a bad row, so it shows even what the voice cannot read. */
static json_t *show_ipa(const struct producer *producer, struct slice text) {
    SCOPED_BUFFER ipa = {0};
    json_auto_t *warnings = json_array();
    status_t status = utf8_valid(text)
                          ? read_aloud(&producer->phonemizer, text, &ipa, warnings, !producer->is_strict)
                          : fail(ST_BAD_VALUE, "the text is not UTF-8");
    return status == ST_OK ? json_pack("{s:s, s:O}", "ipa", buffer_text(&ipa), "warnings", warnings)
                           : json_pack("{s:s}", "error", failure_text());
}

/* NULL after a failure. */
static json_t *greet(const struct producer *producer) {
    json_t *hello = phonemizer_hello(
        &producer->phonemizer, json_pack("{s:s, s:i, s:s, s:s}", "producer", "espeak", "rules", RULES_VERSION,
                                         "espeak_ng", voice_engine_version(), "voice", producer->voice));
    if (json_object_update_new(hello, json_pack("{s:i, s:s, s:s, s:s}", "revision", REVISION, "library",
                                                voice_library(), "data", voice_data(), "usual_data",
                                                voice_usual_data())) == 0)
        return hello;
    json_decref(hello);
    failure_set("the voice or the path of espeak-ng's data is not UTF-8");
    return NULL;
}

static int print_config(const struct producer *producer) {
    json_t *hello = greet(producer);
    json_dumpf(json_object_get(hello, "config"), stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(hello);
    return hello == NULL;
}

/* False if the line gave no tokens, in which case it prints as an empty one. */
static bool print_line(const json_t *reply, size_t number) {
    const json_t *ids = json_object_get(reply, "ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        printf("%s%d", i ? " " : "", (int)json_integer_value(json_array_get(ids, i)));
    const char *ipa = json_string_value(json_object_get(reply, "ipa"));
    puts(ipa ? ipa : "");
    fflush(stdout);
    const json_t *unknown = json_object_get(reply, "unknown");
    for (size_t i = 0; i < json_array_size(unknown); i++)
        fprintf(stderr, "line %zu: the symbol table lacks U+%04X\n", number,
                (unsigned)json_integer_value(json_array_get(unknown, i)));
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        fprintf(stderr, "line %zu: warning: %s\n", number, json_string_value(json_array_get(warnings, i)));
    const char *error = json_string_value(json_object_get(reply, "error"));
    if (error)
        fprintf(stderr, "line %zu: %s\n", number, error);
    return !error;
}

static int filter_lines(const struct producer *producer) {
    bool all_good = true;
    char *line = NULL;
    size_t capacity = 0;
    ssize_t size;
    for (size_t number = 1; (size = getline(&line, &capacity, stdin)) > 0; number++) {
        struct slice text = slice_of(line, (size_t)size - (line[size - 1] == '\n'));
        json_t *reply =
            producer->mode == 'i' ? show_ipa(producer, text) : phonemizer_answer(&producer->phonemizer, text);
        if (producer->is_strict && doubts_refuse(reply) != ST_OK) {
            json_decref(reply);
            reply = json_pack("{s:s}", "error", failure_text());
        }
        all_good &= print_line(reply, number);
        json_decref(reply);
    }
    free(line);
    return !all_good;
}

static void parse_options(struct producer *producer, int argc, char **argv) {
    enum { FIRST_VALUE = 256 };
    static const struct option known[] = {
        {"voice", required_argument, NULL, FIRST_VALUE},
        {"symbols", required_argument, NULL, FIRST_VALUE + 1},
        {"blank", required_argument, NULL, FIRST_VALUE + 2},
        {"bos", required_argument, NULL, FIRST_VALUE + 3},
        {"eos", required_argument, NULL, FIRST_VALUE + 4},
        {"strict", no_argument, NULL, 's'},
        {"lenient", no_argument, NULL, 'l'},
        {"ipa", no_argument, NULL, 'i'},
        {"config", no_argument, NULL, 'c'},
        {"worker", no_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct tokenizer *tokenizer = &producer->phonemizer.tokenizer;
    const char **values[] = {&producer->voice, &producer->symbols_path, &tokenizer->blank, &tokenizer->bos,
                             &tokenizer->eos};
    int code;
    for (;;) {
        if (command_line_next(argc, argv, "h", known, &code) != ST_OK) {
            fprintf(stderr, "phonocache-espeak: %s\n", failure_text());
            exit(2);
        }
        if (code == COMMAND_LINE_END || code == COMMAND_LINE_ARGUMENT)
            break;
        if (code == 'h' || code == 'V') {
            fputs(code == 'h' ? help : "phonocache-espeak " PHONOCACHE_VERSION "\n", stdout);
            exit(0);
        }
        if (code >= FIRST_VALUE)
            *values[code - FIRST_VALUE] = optarg;
        else if (code == 's')
            producer->is_strict = true;
        else if (code == 'l')
            producer->phonemizer.keeps_capitals = true;
        else
            producer->mode = code;
    }
    if (!producer->voice || code == COMMAND_LINE_ARGUMENT || optind < argc) {
        fputs(help, stderr);
        exit(2);
    }
}

int main(int argc, char **argv) {
    struct producer producer = {.phonemizer.to_ipa = to_ipa};
    parse_options(&producer, argc, argv);
    status_t status = tokenizer_init(&producer.phonemizer.tokenizer, producer.symbols_path);
    if (status == ST_OK)
        status = voice_init(producer.voice);
    int exit_status = 0;
    if (producer.mode == 'w') {
        exit_status = phonemizer_serve(&producer.phonemizer, status == ST_OK ? greet(&producer) : NULL);
    } else if (status != ST_OK) {
        fprintf(stderr, "phonocache-espeak: %s\n", failure_text());
        exit_status = 1;
    } else if (producer.mode == 'c') {
        exit_status = print_config(&producer);
    } else {
        exit_status = filter_lines(&producer);
    }
    symbols_fini(&producer.phonemizer.tokenizer.symbols);
    return exit_status;
}
