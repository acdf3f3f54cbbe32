/* What stdout can show. */
#pragma once

#include "bytes.h"

/* On a terminal, unless NO_COLOR is set. */
bool screen_has_colour(void);
/* Whether the descriptor is a terminal whose screen can be redrawn. */
bool screen_can_redraw(int fd);
/* The terminal's, else $COLUMNS, else 80; and at least 40. */
size_t screen_width(void);

/* The columns that a text takes: none for a combining mark, and two for an East Asian character. */
size_t screen_text_width(struct slice text);

enum style { STYLE_PLAIN = 0, STYLE_BOLD = 1, STYLE_DIM = 2, STYLE_RED = 31, STYLE_CYAN = 36 };

/* For what is printed next, if there is colour. */
void screen_style(enum style style);
