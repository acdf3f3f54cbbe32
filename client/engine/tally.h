/* The counts in a command's last line. */
#pragma once

#include "text.h"

struct tally {
    uint64_t count;
    const char *what;
};

/* `lead` and then the counts that are not zero, as in " = 1 stored + 9 unchanged". Empty if all are. */
struct formatted tally_text(const char *lead, const char *separator, const struct tally *tallies,
                            size_t count);

/* "1 record" or "2 records", and "nothing" for none. */
struct formatted tally_amount(uint64_t count, const char *noun);
/* The same with a size, as in "2 records (1.4 KiB)". */
struct formatted tally_sized_amount(uint64_t count, const char *noun, uint64_t bytes);
