#include "tags.h"

#include <stdlib.h>

#include "json_fields.h"
#include "text.h"

struct path tag_of_path(const char *path) {
    struct path absolute;
    char folder[PATH_MAX];
    if (path_absolute(path, &absolute) != ST_OK)
        return path_format("%s", path);
    return realpath(path_parent(absolute.text).text, folder) && folder[1]
               ? path_format("%s%s", folder, strrchr(absolute.text, '/'))
               : absolute;
}

const char *heads_find_tag(const json_t *heads, const char *tag, enum match *match) {
    struct path absolute = tag_of_path(tag);
    const char *best = NULL;
    const char *each;
    json_t *head;
    *match = MATCH_NONE;
    const char *exact[] = {tag, absolute.text};
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        json_object_foreach ((json_t *)heads, each, head)
            if (strcmp(each, exact[i]) == 0 && !head_is_dropped(head)) {
                *match = MATCH_EXACT;
                return each;
            }
    json_object_foreach ((json_t *)heads, each, head) {
        if (strcmp(field_text(head, "given"), tag) != 0 || !tag[0])
            continue;
        const json_t *other = best ? json_object_get(heads, best) : NULL;
        *match = *match == MATCH_SEVERAL || (other && head_sum(other, "keys") != head_sum(head, "keys"))
                     ? MATCH_SEVERAL
                     : MATCH_GIVEN;
        best = field_number(head, "started") >= field_number(other, "started") ? each : best;
    }
    return best;
}

void heads_describe(const json_t *heads, struct buffer *out) {
    enum { SHOWN = 6 };
    size_t count = 0;
    const char *tag;
    json_t *head;
    json_object_foreach ((json_t *)heads, tag, head) {
        if (head_is_dropped(head) || count++ > SHOWN)
            continue;
        uint64_t rows = head_sum(head, "rows");
        buffer_append_text(out, count > 1 ? ", " : "");
        if (count > SHOWN)
            buffer_append_text(out, "and more that `phonocache status` lists");
        else
            buffer_printf(out, "%s (%s)", QUOTE_TEXT(tag),
                          head_is_finished(head) ? FORMAT("%ju row%s", (uintmax_t)rows, plural(rows))
                                                 : "unfinished");
    }
}
