/* phonocache-espeak: text to token IDs. It is a program of its own because libespeak-ng is under the GPL,
 * keeps global state, and can crash on rare input. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "command_line.h"
#include "text.h"
#include "tokenizer.h"
#include "transcribe.h"
#include "voice.h"

/* Part of the config. Raise it whenever the same text and settings would give other IDs. */
enum { RULES_VERSION = 1, WORKER_FD = 3 };

static const char help[] = "Usage: phonocache-espeak --voice VOICE [OPTION...]\n"
                           "\n"
                           "Reads lines of text, and prints a line of token IDs for each.\n"
                           "\n"
                           "  --voice VOICE   an espeak-ng voice, such as en-us\n"
                           "  --symbols FILE  the symbol table: a list, or a Piper voice's JSON\n"
                           "  --blank SYMBOL  put this before, between and after the symbols\n"
                           "  --bos SYMBOL    start with this\n"
                           "  --eos SYMBOL    end with this\n"
                           "  --ipa           print the symbols instead of their IDs\n"
                           "  --config        print the settings and the symbol table as JSON\n"
                           "  --worker        serve `phonocache build` on descriptor 3\n"
                           "  --help, --version\n"
                           "\n"
                           "Example: echo 'Mind the step.' | phonocache-espeak --voice en-us\n";

struct producer {
    const char *voice;
    int mode;
    const char *symbols_path;
    struct tokenizer tokenizer;
};

static json_t *describe(const struct producer *producer) {
    const struct tokenizer *tokenizer = &producer->tokenizer;
    return json_pack("{s:s, s:i, s:s, s:s, s:O, s:s*, s:s*, s:s*, s:s*}", "producer", "espeak", "rules",
                     RULES_VERSION, "espeak_ng", voice_engine_version(), "voice", producer->voice, "symbols",
                     tokenizer->symbols.table, "blank", tokenizer->blank, "bos", tokenizer->bos, "eos",
                     tokenizer->eos, "layout", tokenizer->symbols.is_piper ? "piper" : NULL);
}

static json_t *failure(void) {
    return json_pack("{s:s}", "error", failure_text());
}

static json_t *answer(const struct producer *producer, struct slice text) {
    struct buffer ipa = {0};
    json_t *reply;
    if (!utf8_valid(text)) {
        reply = json_pack("{s:s}", "error", "the text is not UTF-8");
    } else if (transcribe(text, &ipa) != ST_OK) {
        reply = failure();
    } else if (producer->mode == 'i') {
        reply = json_pack("{s:s}", "ipa", buffer_text(&ipa));
    } else {
        reply = json_pack("{s:[], s:[]}", "ids", "unknown");
        if (tokenizer_encode(&producer->tokenizer, buffer_slice(&ipa), json_object_get(reply, "ids"),
                             json_object_get(reply, "unknown")) != ST_OK) {
            json_object_set_new(reply, "error", json_string(failure_text()));
            json_object_del(reply, "ids");
        }
    }
    buffer_fini(&ipa);
    return reply;
}

static void send_json(FILE *out, json_t *message) {
    json_dumpf(message, out, JSON_COMPACT);
    json_decref(message);
    fputc('\n', out);
    fflush(out);
}

static json_t *greet(const struct producer *producer) {
    json_t *hello = json_pack("{s:o, s:s, s:s, s:s}", "config", describe(producer), "dtype", "int32", "data",
                              voice_data(), "usual_data", voice_usual_data());
    return hello ? hello
                 : json_pack("{s:s}", "error", "the voice or the path of espeak-ng's data is not UTF-8");
}

static int serve_build(const struct producer *producer, status_t started) {
    FILE *in = fdopen(WORKER_FD, "r");
    int copy = dup(WORKER_FD);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (!in || !out) {
        fputs("phonocache-espeak: --worker is for `phonocache build`\n", stderr);
        exit(2);
    }
    send_json(out, started == ST_OK ? greet(producer) : failure());
    char *line = NULL;
    size_t capacity = 0;
    while (started == ST_OK && getline(&line, &capacity, in) > 0) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        const json_t *text = json_object_get(request, "text");
        send_json(out, answer(producer, slice_of(json_string_value(text), json_string_length(text))));
        json_decref(request);
    }
    free(line);
    fclose(out);
    fclose(in);
    return started != ST_OK;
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
        json_t *reply = answer(producer, slice_of(line, (size_t)size - (line[size - 1] == '\n')));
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
        {"ipa", no_argument, NULL, 'i'},
        {"config", no_argument, NULL, 'c'},
        {"worker", no_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    struct tokenizer *tokenizer = &producer->tokenizer;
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
        else
            producer->mode = code;
    }
    if (!producer->voice || code == COMMAND_LINE_ARGUMENT || optind < argc) {
        fputs(help, stderr);
        exit(2);
    }
}

int main(int argc, char **argv) {
    struct producer producer = {0};
    parse_options(&producer, argc, argv);
    status_t status = tokenizer_init(&producer.tokenizer, producer.symbols_path);
    if (status == ST_OK)
        status = voice_init(producer.voice);
    int exit_status = 0;
    if (producer.mode == 'w') {
        exit_status = serve_build(&producer, status);
    } else if (status != ST_OK) {
        fprintf(stderr, "phonocache-espeak: %s\n", failure_text());
        exit_status = 1;
    } else if (producer.mode == 'c') {
        send_json(stdout, describe(&producer));
    } else {
        exit_status = filter_lines(&producer);
    }
    symbols_fini(&producer.tokenizer.symbols);
    return exit_status;
}
