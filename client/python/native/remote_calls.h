/* The module's functions on a remote. client/include/sharing.h says what each does. */
#pragma once

#include "native.h"

extern PyMethodDef remote_calls[], stream_calls[];
