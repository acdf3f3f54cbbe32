/* Finding a field, with errors that list those that exist. */
#pragma once

#include "public.h"
#include "text.h"

/* As pc_value_field(). */
MUST_CHECK status_t field_find(const pc_value *whole, const pc_value *name, const pc_value **part);
/* Fails with the complaint, and the advice to choose one of the value's fields. */
MUST_CHECK status_t field_advise(const char *complaint, const pc_value *whole);
