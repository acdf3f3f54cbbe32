#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "element.h"
#include "pictures.h"
#include "terminal/screen.h"
#include "text.h"

enum { LABEL_WIDTH = 10, LINE_ROWS = 8, MAP_ROWS = 20, HISTOGRAM_ROWS = 12 };

static double number_at(const pc_array *array, size_t index) {
    if (dtype_is_floating(array->dtype))
        return element_real(array->dtype, array->data, index);
    uint64_t integer = element_integer(array->dtype, array->data, index);
    return dtype_is_signed(array->dtype) ? (double)(int64_t)integer : (double)integer;
}

struct range {
    double least, most;
};

static struct range range_of(const pc_array *array, bool with_zeros) {
    struct range range = {INFINITY, -INFINITY};
    for (size_t i = 0, count = pc_array_count(array); i < count; i++) {
        double number = number_at(array, i);
        if (isfinite(number) && (with_zeros || number != 0))
            range = (struct range){fmin(range.least, number), fmax(range.most, number)};
    }
    return range;
}

/* Which of `steps` equal parts of the range the number falls in. */
static size_t step_of(struct range range, double number, size_t steps) {
    double share = (number / 2 - range.least / 2) / (range.most / 2 - range.least / 2);
    return share > 0 ? smaller((size_t)(fmin(share, 1) * (double)steps), steps - 1) : 0;
}

static void print_label(bool shown, double number) {
    screen_style(STYLE_DIM);
    if (shown)
        printf("%*.4g ┤", LABEL_WIDTH - 2, number);
    else
        printf("%*s │", LABEL_WIDTH - 2, "");
    screen_style(STYLE_PLAIN);
}

static void print_time_axis(size_t columns, size_t frames) {
    screen_style(STYLE_DIM);
    printf("%*s0%*zu\n", LABEL_WIDTH, "", (int)larger(columns, 3) - 1, frames);
    screen_style(STYLE_PLAIN);
}

/* A Braille character has two columns of four dots. */
void draw_line(const pc_array *array) {
    static const uint8_t dots[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    size_t count = pc_array_count(array);
    struct range range = range_of(array, false);
    bool zeros_are_gaps = range.least > 0 && isfinite(range.least);
    range = zeros_are_gaps ? range : range_of(array, true);
    size_t columns = smaller(screen_width() - LABEL_WIDTH, (count + 1) / 2);
    uint8_t *cells = isfinite(range.least) ? calloc(LINE_ROWS, columns) : NULL;
    if (!cells) {
        puts("no finite values");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double number = number_at(array, i);
        size_t x = i * 2 * columns / round_up(count, 2);
        size_t y = 4 * LINE_ROWS - 1 - step_of(range, number, 4 * LINE_ROWS);
        if (isfinite(number) && !(zeros_are_gaps && number == 0))
            cells[y / 4 * columns + x / 2] |= dots[y % 4][x % 2];
    }
    SCOPED_BUFFER line = {0};
    for (size_t row = 0; row < LINE_ROWS; row++, line.size = 0) {
        for (size_t x = 0; x < columns; x++)
            utf8_append(&line, cells[row * columns + x] ? 0x2800U + cells[row * columns + x] : ' ');
        print_label(row == 0 || row + 1 == LINE_ROWS, row ? range.least : range.most);
        screen_style(STYLE_CYAN);
        puts(buffer_text(&line));
        screen_style(STYLE_PLAIN);
    }
    print_time_axis(columns, count);
    free(cells);
}

struct map {
    const pc_array *array;
    size_t time_axis, frames, bands;
    size_t columns, rows;
    struct range range;
    bool logarithmic;
};

static double shade_of(const struct map *map, double number) {
    return map->logarithmic ? log(fmax(number, map->range.most * 1e-5)) : number;
}

/* The mean of what a cell covers, as one of `steps` shades. Row 0 is the top. */
static size_t cell_step(const struct map *map, size_t row, size_t column, size_t steps) {
    size_t from_bottom = map->rows - 1 - row;
    size_t first_band = from_bottom * map->bands / map->rows;
    double sum = 0;
    size_t count = 0;
    for (size_t band = first_band; band < larger((from_bottom + 1) * map->bands / map->rows, first_band + 1);
         band++) {
        for (size_t frame = column * map->frames / map->columns;
             frame < (column + 1) * map->frames / map->columns; frame++) {
            double number = number_at(map->array, map->time_axis ? band * map->frames + frame
                                                                 : frame * map->bands + band);
            sum += isfinite(number) ? shade_of(map, number) : 0;
            count += isfinite(number) != 0;
        }
    }
    struct range shades = {shade_of(map, map->range.least), shade_of(map, map->range.most)};
    return count ? step_of(shades, sum / (double)count, steps) : 0;
}

/* With colour a character is two cells, one above the other. */
void draw_heat_map(const pc_array *array, size_t time_axis) {
    static const int colours[] = {16, 233, 17, 53, 54, 90, 126, 162, 168, 203, 209, 215, 222, 229};
    static const char *const greys[] = {" ", "░", "▒", "▓", "█"};
    bool coloured = screen_has_colour();
    struct map map = {.array = array,
                      .time_axis = time_axis,
                      .frames = array->shape[time_axis],
                      .bands = array->shape[1 - time_axis],
                      .range = range_of(array, true)};
    size_t lines = smaller(coloured ? (map.bands + 1) / 2 : map.bands, MAP_ROWS);
    map.rows = coloured ? 2 * lines : lines;
    map.columns = smaller(screen_width() - LABEL_WIDTH, map.frames);
    /* Magnitudes span so much that all but the loudest would be dark. */
    struct range positive = range_of(array, false);
    map.logarithmic = positive.least > 0 && positive.most > 1000 * positive.least;
    for (size_t line = 0; line < lines; line++) {
        print_label(line == 0 || line + 1 == lines, line ? 0 : (double)map.bands - 1);
        for (size_t column = 0; column < map.columns; column++) {
            if (coloured)
                printf("\x1b[38;5;%d;48;5;%dm▀",
                       colours[cell_step(&map, 2 * line, column, COUNT_OF(colours))],
                       colours[cell_step(&map, 2 * line + 1, column, COUNT_OF(colours))]);
            else
                fputs(greys[cell_step(&map, line, column, COUNT_OF(greys))], stdout);
        }
        screen_style(STYLE_PLAIN);
        putchar('\n');
    }
    print_time_axis(map.columns, map.frames);
    printf("values from %.4g to %.4g%s\n", map.range.least, map.range.most,
           map.logarithmic ? ", on a logarithmic scale" : "");
}

void draw_histogram(const uint64_t *lengths, size_t count) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    uint64_t step = (lengths[count - 1] - lengths[0]) / HISTOGRAM_ROWS + 1;
    size_t counts[HISTOGRAM_ROWS] = {0};
    size_t most = 1;
    for (size_t i = 0; i < count; i++)
        most = larger(most, ++counts[(lengths[i] - lengths[0]) / step]);
    int digits = snprintf(NULL, 0, "%ju", (uintmax_t)(lengths[count - 1] + step));
    size_t room = smaller(screen_width() - smaller(2 * (size_t)digits + 14, 30), 60);
    for (uint64_t row = 0, from = lengths[0]; from <= lengths[count - 1]; row++, from += step) {
        size_t size = larger(counts[row] * room * 8 / most, counts[row] != 0);
        printf("%*ju to %*ju ", digits, (uintmax_t)from, digits, (uintmax_t)(from + step - 1));
        screen_style(STYLE_CYAN);
        for (size_t i = 0; i < size / 8; i++)
            fputs("█", stdout);
        fputs(eighths[size % 8], stdout);
        screen_style(STYLE_PLAIN);
        printf(" %zu\n", counts[row]);
    }
}
