/* Changes to a variant as a whole, which take their turn in the writer's queue. */
#pragma once

#include "variant.h"

typedef void task_done(void *context, status_t status);

/* Writes the description as it stands when its turn comes. A failure is only logged. */
void variant_save_later(struct variant *variant);

/* Takes the variant out of service now, and removes its files in their turn. Unless this fails, `done` is
 * called once they are gone. */
MUST_CHECK status_t variant_drop(struct variant *variant, task_done *done, void *context);
