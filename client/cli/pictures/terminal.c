#include "terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bytes.h"

bool terminal_is_screen(void) {
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

bool terminal_has_colour(void) {
    const char *unwanted = getenv("NO_COLOR");
    return !(unwanted && *unwanted) && terminal_is_screen();
}

size_t terminal_width(void) {
    struct winsize window = {0};
    const char *columns = getenv("COLUMNS");
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    size_t width = window.ws_col ? window.ws_col : columns ? strtoul(columns, NULL, 10) : 80;
    return smaller(larger(width, 40), 1000);
}

void terminal_style(enum style style) {
    if (terminal_has_colour())
        printf("\x1b[%dm", (int)style);
}
