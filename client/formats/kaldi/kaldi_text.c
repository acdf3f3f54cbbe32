/* Integers to the end of the line, a vector as `[ 1 2 ]`, or a matrix with a line for each row in the
 * brackets. */
#include <stdlib.h>

#include "description.h"
#include "kaldi_object.h"
#include "lines.h"
#include "text.h"

struct scanner {
    FILE *file;
    int next;
    char word[64];
};

/* Reads a word, a bracket or a line end into `word`, which is empty at the end of the file. */
static status_t scan(struct scanner *scanner) {
    while (scanner->next == ' ' || scanner->next == '\t')
        scanner->next = getc_unlocked(scanner->file);
    size_t size = 0;
    for (; scanner->next != EOF && !strchr(" \t\r\n[]", scanner->next);
         scanner->next = getc_unlocked(scanner->file)) {
        if (size == sizeof scanner->word - 1)
            return fail(ST_BAD_VALUE, "%s is no number", QUOTE(slice_of(scanner->word, size)));
        scanner->word[size++] = (char)scanner->next;
    }
    if (scanner->next == '\0')
        return fail(ST_BAD_VALUE, "a zero byte stands in its text");
    if (size == 0 && scanner->next != EOF) {
        scanner->word[size++] = (char)(scanner->next == '\r' ? '\n' : scanner->next);
        scanner->next = ' ';
    }
    scanner->word[size] = '\0';
    return ST_OK;
}

static status_t check_room(const struct held_array *held) {
    return held->storage.size > CEILING_VALUE_SIZE
               ? fail(ST_BAD_VALUE, "it is larger than the limit of %s", SIZE_TEXT(CEILING_VALUE_SIZE))
               : buffer_status(&held->storage);
}

static status_t append_real(struct held_array *held, const char *word) {
    char *end;
    float real = strtof(word, &end);
    if (*end)
        return fail(ST_BAD_VALUE, "%s is no number", QUOTE_TEXT(word));
    buffer_append(&held->storage, &real, sizeof real);
    return check_room(held);
}

static status_t read_bracketed(struct scanner *scanner, struct held_array *held) {
    uint64_t shape[2] = {0};
    bool is_matrix = false;
    for (size_t in_row = 0; scanner->word[0] != ']';) {
        TRY(scan(scanner));
        if (!scanner->word[0])
            return fail(ST_BAD_VALUE, "cut short: the file ends before its ]");
        is_matrix |= scanner->word[0] == '\n';
        if (scanner->word[0] != '\n' && scanner->word[0] != ']') {
            TRY(append_real(held, scanner->word));
            in_row++;
        } else if (in_row) {
            if (shape[0]++ && in_row != shape[1])
                return fail(ST_BAD_VALUE, "its row %ju has %zu numbers, and those before have %ju",
                            (uintmax_t)shape[0], in_row, (uintmax_t)shape[1]);
            shape[1] = in_row;
            in_row = 0;
        }
    }
    held_array_describe(held, DTYPE_FLOAT32, is_matrix ? 2 : 1, is_matrix ? shape : shape + 1);
    return ST_OK;
}

status_t kaldi_text_read(FILE *file, int first, struct held_array *held) {
    struct scanner scanner = {.file = file, .next = first};
    held->storage.size = 0;
    TRY(scan(&scanner));
    if (scanner.word[0] == '[')
        return read_bracketed(&scanner, held);
    while (scanner.word[0] && scanner.word[0] != '\n') {
        TRY(append_integers(&held->storage, slice_of_text(scanner.word), sizeof(int32_t)));
        TRY(check_room(held));
        TRY(scan(&scanner));
    }
    return held_array_describe_row(held, DTYPE_INT32);
}
