#include "align.h"

#include <stdlib.h>

#include "unicode.h"

/* In half edits. espeak-ng joins words across a mark only rarely. */
enum { INSIDE_WORD_COST = 5 };

/* The edit distances from `draft` to each start of `ipa`, or to each end, by that part's size. */
static void measure(struct slice ipa, struct slice draft, bool from_end, size_t *distances) {
    for (size_t k = 0; k <= ipa.size; k++)
        distances[k] = k;
    for (size_t i = 0; i < draft.size; i++) {
        uint8_t byte = draft.data[from_end ? draft.size - 1 - i : i];
        size_t diagonal = distances[0]++;
        for (size_t k = 1; k <= ipa.size; k++) {
            size_t replaced = diagonal + (byte != ipa.data[from_end ? ipa.size - k : k - 1]);
            diagonal = distances[k];
            distances[k] = smaller(replaced, smaller(distances[k], distances[k - 1]) + 1);
        }
    }
}

static bool is_between_words(struct slice ipa, size_t at) {
    return at == 0 || at == ipa.size || ipa.data[at] == ' ';
}

static bool is_between_sounds(struct slice ipa, size_t at) {
    uint32_t next = unicode_first(slice_after(ipa, at));
    return (ipa.data[at] & 0xc0) != 0x80 && !unicode_is_combining(next) && next != U'ː';
}

status_t align_cut(struct slice ipa, struct slice first, struct slice others, size_t *cut) {
    *cut = first.size;
    if (first.size && slice_starts_with(ipa, first) && is_between_words(ipa, first.size))
        return ST_OK;
    size_t *starts = calloc(2 * (ipa.size + 1), sizeof *starts);
    if (!starts)
        return fail_memory();
    size_t *ends = starts + ipa.size + 1;
    measure(ipa, first, false, starts);
    measure(ipa, others, true, ends);
    size_t least = SIZE_MAX;
    for (size_t at = 0; at <= ipa.size; at++) {
        bool is_clean = is_between_words(ipa, at);
        size_t left = ipa.size - at - (at < ipa.size && ipa.data[at] == ' ');
        size_t cost = 2 * (starts[at] + ends[left]) + (is_clean ? 0 : INSIDE_WORD_COST);
        if (cost < least && (is_clean || is_between_sounds(ipa, at))) {
            least = cost;
            *cut = at;
        }
    }
    free(starts);
    return ST_OK;
}
