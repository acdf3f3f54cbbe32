#include "transcribe.h"

#include <stdlib.h>

#include "clauses.h"
#include "phrasing.h"
#include "text.h"
#include "unicode.h"
#include "voice.h"

/* ---- Where a mark belongs in a clause's IPA, in which words may sound otherwise than they do alone ---- */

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

/* `first` and `others` are the IPA of the words before and after the mark, each spoken by themselves. `cut`
 * gets the size of the start of `ipa` that stands for the first. */
static status_t align_cut(struct slice ipa, struct slice first, struct slice others, size_t *cut) {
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

/* ---- Phonemes and marks, in their order ---- */

struct transcript {
    struct buffer *ipa;
    struct slice spoken;
    const struct mark *marks;
    size_t mark_count, marks_written;
    bool gap; /* a space is due before whatever comes next */
    bool has_phonemes;
};

/* A clause's words between two marks. */
struct stretch {
    struct slice text;
    size_t draft_end; /* in the IPA of all stretches, each spoken by itself */
};

static struct slice trim(struct slice text) {
    while (text.size && text.data[0] == ' ')
        text = slice_after(text, 1);
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static void close_gap(struct transcript *transcript) {
    buffer_append(transcript->ipa, " ", transcript->gap && transcript->ipa->size);
}

static void write_marks(struct transcript *transcript, size_t before) {
    for (; transcript->marks_written < transcript->mark_count; transcript->marks_written++) {
        const struct mark *mark = &transcript->marks[transcript->marks_written];
        if (mark->start >= before)
            break;
        transcript->gap = mark->gap_before;
        close_gap(transcript);
        utf8_append(transcript->ipa, mark->sign);
        transcript->gap = mark->gap_after;
    }
}

static void write_words(struct transcript *transcript, struct slice text, struct slice ipa) {
    write_marks(transcript, (size_t)(text.data - transcript->spoken.data));
    if (ipa.size == 0)
        return;
    close_gap(transcript);
    buffer_append(transcript->ipa, ipa.data, ipa.size);
    transcript->gap = transcript->has_phonemes = true;
}

static void find_stretches(const struct transcript *transcript, struct slice text, struct buffer *stretches) {
    size_t from = (size_t)(text.data - transcript->spoken.data);
    size_t end = from + text.size;
    for (size_t i = transcript->marks_written; from < end; i++) {
        struct mark mark =
            i < transcript->mark_count ? transcript->marks[i] : (struct mark){.start = end, .end = end};
        size_t to = smaller(larger(mark.start, from), end);
        struct stretch stretch = {.text = trim(slice_of(transcript->spoken.data + from, to - from))};
        buffer_append(stretches, &stretch, stretch.text.size ? sizeof stretch : 0);
        from = larger(from, mark.end);
    }
}

static status_t write_clause(struct transcript *transcript, const struct clause *clause) {
    SCOPED_BUFFER found = {0};
    SCOPED_BUFFER drafts = {0};
    find_stretches(transcript, clause->text, &found);
    TRY(buffer_status(&found));
    struct stretch *stretches = (struct stretch *)found.data;
    size_t count = found.size / sizeof *stretches;
    struct slice ipa = buffer_slice(&clause->ipa);
    for (size_t i = 0; i < count && count > 1; i++) {
        voice_phonemize(&drafts, stretches[i].text);
        stretches[i].draft_end = drafts.size;
    }
    TRY(buffer_status(&drafts));
    for (size_t i = 0, start = 0; i < count; start = stretches[i++].draft_end) {
        size_t cut = ipa.size;
        size_t end = stretches[i].draft_end;
        if (i + 1 < count)
            TRY(align_cut(ipa, trim(slice_after(slice_of(drafts.data, end), start)),
                          trim(slice_after(buffer_slice(&drafts), end)), &cut));
        write_words(transcript, stretches[i].text, trim(slice_of(ipa.data, cut)));
        ipa = trim(slice_after(ipa, cut));
    }
    return ST_OK;
}

status_t transcribe(struct slice text, struct buffer *ipa, bool *has_gap) {
    SCOPED(clauses_fini) struct buffer clauses = {0};
    SCOPED(phrasing_fini) struct phrasing phrasing;
    *has_gap = false;
    TRY(phrasing_init(&phrasing, text));
    struct transcript transcript = {.ipa = ipa,
                                    .spoken = buffer_slice(&phrasing.spoken),
                                    .marks = (const struct mark *)phrasing.marks.data,
                                    .mark_count = phrasing.marks.size / sizeof(struct mark)};
    if (transcript.spoken.size)
        clauses_speak(&clauses, transcript.spoken);
    TRY(buffer_status(&clauses));
    for (size_t i = 0; i < clauses_count(&clauses); i++) {
        *has_gap |= strchr(buffer_text(&clauses_at(&clauses, i)->ipa), '?') != NULL;
        TRY(write_clause(&transcript, clauses_at(&clauses, i)));
    }
    write_marks(&transcript, SIZE_MAX);
    TRY(buffer_status(ipa));
    return transcript.has_phonemes ? ST_OK : fail(ST_BAD_VALUE, "%s gives no phonemes", QUOTE(text));
}
