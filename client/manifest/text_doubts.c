#include "text_doubts.h"

#include "cells.h"

void text_doubts_add(struct text_doubts *doubts, struct slice text) {
    if (!text.size)
        return;
    struct slice word = cell_first_word(text);
    bool has_comma = cell_has_any(text, ",");
    bool in_quotes = text.data[0] == '"' && text.data[text.size - 1] == '"';
    doubts->texts++;
    doubts->paths += cell_is_path(text) && word.size == text.size;
    doubts->number_lists += cell_is_number_list(text);
    doubts->led_by_label += word.size > 1 && cell_has_any(slice_of(word.data, word.size - 1), ":");
    doubts->with_comma += has_comma;
    doubts->in_quotes += in_quotes;
    doubts->with_both += has_comma && in_quotes;
}

status_t text_doubts_judge(const struct text_doubts *doubts, bool text_optional, struct buffer *notes) {
    const char *doubt = doubts->paths * 2 > doubts->texts          ? "are paths"
                        : doubts->number_lists * 2 > doubts->texts ? "are numbers"
                        : doubts->led_by_label * 2 > doubts->texts ? "start with another column and a colon"
                                                                   : NULL;
    if (doubts->paths * 2 > doubts->texts && !text_optional)
        return fail(ST_BAD_VALUE,
                    "it has paths where the texts should be; give a file with the text, or pass "
                    "--columns text=text if the producer takes paths");
    if (doubt)
        buffer_printf(notes, "warning: most texts %s; if that is meant, pass --columns text=text\n", doubt);
    return ST_OK;
}

void text_doubts_judge_quotes(const struct text_doubts *doubts, struct buffer *notes) {
    if (doubts->with_both && doubts->with_both == doubts->with_comma &&
        doubts->with_both == doubts->in_quotes)
        buffer_append_text(notes,
                           "warning: just the texts with a comma stand in quotes, which are kept; if a "
                           "spreadsheet has added them, save the file as CSV instead\n");
}
