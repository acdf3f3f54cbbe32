/* Converts elements between dtypes, as NumPy's astype() does wherever the values fit. */
#pragma once

#include "bytes.h"

/* Complex numbers stay complex, and others do not become so. */
bool cast_is_possible(unsigned from, unsigned to);
/* False if a value lies outside what `to` can hold. Floats lose their fraction on the way to an integer. */
bool cast_elements(unsigned from, const uint8_t *in, unsigned to, uint8_t *out, size_t count);
