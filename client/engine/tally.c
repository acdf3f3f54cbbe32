#include "tally.h"

#include <inttypes.h>

struct formatted tally_text(const char *lead, const char *separator, const struct tally *tallies,
                            size_t count) {
    struct formatted line = {""};
    for (size_t i = 0; i < count; i++)
        if (tallies[i].count)
            line = text_format("%s%s%" PRIu64 " %s", line.text, line.text[0] ? separator : lead,
                               tallies[i].count, tallies[i].what);
    return line;
}

struct formatted tally_amount(uint64_t count, const char *noun) {
    return count ? text_format("%" PRIu64 " %s%s", count, noun, plural(count)) : text_format("nothing");
}

struct formatted tally_sized_amount(uint64_t count, const char *noun, uint64_t bytes) {
    struct formatted amount = tally_amount(count, noun);
    return count ? text_format("%s (%s)", amount.text, SIZE_TEXT(bytes)) : amount;
}
