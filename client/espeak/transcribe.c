#include "transcribe.h"

#include "align.h"
#include "clauses.h"
#include "phrasing.h"
#include "text.h"
#include "voice.h"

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

static status_t share_out(struct transcript *transcript, struct slice ipa, struct stretch *stretches,
                          size_t count, struct buffer *drafts) {
    for (size_t i = 0; i < count && count > 1; i++) {
        voice_phonemize(drafts, stretches[i].text);
        stretches[i].draft_end = drafts->size;
    }
    TRY(buffer_status(drafts));
    for (size_t i = 0, start = 0; i < count; start = stretches[i++].draft_end) {
        size_t cut = ipa.size;
        size_t end = stretches[i].draft_end;
        if (i + 1 < count)
            TRY(align_cut(ipa, trim(slice_after(slice_of(drafts->data, end), start)),
                          trim(slice_after(buffer_slice(drafts), end)), &cut));
        write_words(transcript, stretches[i].text, trim(slice_of(ipa.data, cut)));
        ipa = trim(slice_after(ipa, cut));
    }
    return ST_OK;
}

static status_t write_clause(struct transcript *transcript, const struct clause *clause) {
    struct buffer stretches = {0};
    struct buffer drafts = {0};
    find_stretches(transcript, clause->text, &stretches);
    status_t status = buffer_status(&stretches);
    if (status == ST_OK)
        status = share_out(transcript, buffer_slice(&clause->ipa), (struct stretch *)stretches.data,
                           stretches.size / sizeof(struct stretch), &drafts);
    buffer_fini(&stretches);
    buffer_fini(&drafts);
    return status;
}

status_t transcribe(struct slice text, struct buffer *ipa, bool *has_gap) {
    struct phrasing phrasing;
    struct buffer clauses = {0};
    status_t status = phrasing_init(&phrasing, text);
    struct transcript transcript = {.ipa = ipa,
                                    .spoken = buffer_slice(&phrasing.spoken),
                                    .marks = (const struct mark *)phrasing.marks.data,
                                    .mark_count = phrasing.marks.size / sizeof(struct mark)};
    if (status == ST_OK && transcript.spoken.size) {
        clauses_speak(&clauses, transcript.spoken);
        status = buffer_status(&clauses);
    }
    *has_gap = false;
    for (size_t i = 0; i < clauses_count(&clauses) && status == ST_OK; i++) {
        *has_gap |= strchr(buffer_text(&clauses_at(&clauses, i)->ipa), '?') != NULL;
        status = write_clause(&transcript, clauses_at(&clauses, i));
    }
    write_marks(&transcript, SIZE_MAX);
    clauses_fini(&clauses);
    phrasing_fini(&phrasing);
    TRY(status);
    TRY(buffer_status(ipa));
    return transcript.has_phonemes ? ST_OK : fail(ST_BAD_VALUE, "%s gives no phonemes", QUOTE(text));
}
