#include "screen.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include "text.h"

bool screen_can_redraw(int fd) {
    const char *kind = getenv("TERM");
    return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

bool screen_has_colour(void) {
    const char *unwanted = getenv("NO_COLOR");
    return !(unwanted && *unwanted) && screen_can_redraw(STDOUT_FILENO);
}

size_t screen_width(void) {
    struct winsize window = {0};
    const char *columns = getenv("COLUMNS");
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    size_t width = window.ws_col ? window.ws_col : columns ? strtoul(columns, NULL, 10) : 80;
    return smaller(larger(width, 40), 1000);
}

void screen_style(enum style style) {
    if (screen_has_colour())
        printf("\x1b[%dm", (int)style);
}

size_t screen_text_width(struct slice text) {
    size_t width = 0;
    while (text.size) {
        uint32_t c = 0;
        size_t length = utf8_decode(text, &c);
        width += length ? (size_t)utf8proc_charwidth((utf8proc_int32_t)c) : 1;
        text = slice_after(text, larger(length, 1));
    }
    return width;
}
