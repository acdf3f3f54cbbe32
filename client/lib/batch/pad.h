/* The steps of pc_pad(), for those who fill a row themselves. */
#pragma once

#include "public.h"

/* Repeats the element, or without one writes zeros. */
void pad_fill(uint8_t *to, size_t size, struct slice element);
