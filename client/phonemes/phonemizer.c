#include "phonemizer.h"

#include <stdlib.h>
#include <unistd.h>

#include "text.h"

enum { WORKER_FD = 3 };

static json_t *failure(void) {
    return json_pack("{s:s}", "error", failure_text());
}

static status_t fill_reply(const struct phonemizer *phonemizer, struct slice text, json_t *reply) {
    if (!utf8_valid(text))
        return fail(ST_BAD_VALUE, "the text is not UTF-8");
    SCOPED_BUFFER ipa = {0};
    TRY(phonemizer->to_ipa(phonemizer, text, &ipa, json_object_get(reply, "warnings")));
    return tokenizer_encode(&phonemizer->tokenizer, buffer_slice(&ipa), json_object_get(reply, "ids"),
                            json_object_get(reply, "unknown"));
}

json_t *phonemizer_answer(const struct phonemizer *phonemizer, struct slice text) {
    json_auto_t *reply = json_pack("{s:[], s:[], s:[]}", "ids", "unknown", "warnings");
    return fill_reply(phonemizer, text, reply) == ST_OK ? json_incref(reply) : failure();
}

json_t *phonemizer_hello(const struct phonemizer *phonemizer, json_t *config) {
    const struct tokenizer *tokenizer = &phonemizer->tokenizer;
    json_object_update_new(config,
                           json_pack("{s:O, s:s*, s:s*, s:s*, s:s*}", "symbols", tokenizer->symbols.table,
                                     "blank", tokenizer->blank, "bos", tokenizer->bos, "eos", tokenizer->eos,
                                     "layout", tokenizer->symbols.is_piper ? "piper" : NULL));
    /* The clusters stay out of the config, where they would move stored datasets to new addresses. */
    return json_pack("{s:o, s:s, s:O*}", "config", config, "dtype", "int32", "vowel_clusters",
                     tokenizer->symbols.clusters);
}

static void send_json(FILE *out, json_t *message) {
    json_dumpf(message, out, JSON_COMPACT);
    json_decref(message);
    fputc('\n', out);
    fflush(out);
}

int phonemizer_serve(const struct phonemizer *phonemizer, json_t *hello) {
    FILE *in = fdopen(WORKER_FD, "r");
    int copy = dup(WORKER_FD);
    FILE *out = copy < 0 ? NULL : fdopen(copy, "w");
    if (!in || !out) {
        fputs("a worker is started by `phonocache build`\n", stderr);
        exit(2);
    }
    bool has_started = hello != NULL;
    send_json(out, has_started ? hello : failure());
    char *line = NULL;
    size_t capacity = 0;
    while (has_started && getline(&line, &capacity, in) > 0) {
        json_auto_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        const json_t *text = json_object_get(request, "text");
        struct phonemizer asked = *phonemizer;
        asked.keeps_capitals |= json_is_true(json_object_get(request, "as_typed"));
        send_json(out,
                  phonemizer_answer(&asked, slice_of(json_string_value(text), json_string_length(text))));
    }
    free(line);
    fclose(out);
    fclose(in);
    return !has_started;
}
