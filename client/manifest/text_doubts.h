/* Looks at the first rows' texts for signs that they are something else. */
#pragma once

#include "bytes.h"

/* Starts zeroed. */
struct text_doubts {
    size_t texts, paths, number_lists, led_by_label;
    size_t with_comma, in_quotes, with_both;
};

void text_doubts_add(struct text_doubts *doubts, struct slice text);
/* For a layout that has put the text in its place by itself. Refuses paths, and warns of the rest. */
MUST_CHECK status_t text_doubts_judge(const struct text_doubts *doubts, bool text_optional,
                                      struct buffer *notes);
/* For a file with tabs whose quotes are taken for text. */
void text_doubts_judge_quotes(const struct text_doubts *doubts, struct buffer *notes);
