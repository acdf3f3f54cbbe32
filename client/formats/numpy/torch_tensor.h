/* The archive that torch.save() writes for one dense tensor. Its pickle is compared with the one form that
 * such a tensor has, and never run. */
#pragma once

#include "zip.h"

/* False for any other archive. */
bool torch_tensor_read(const struct zip *zip, struct held_array *held);
