/* Running one of the package's modules as a worker. */
#pragma once

#include "files.h"

/* The argument of `python -c`. The working directory is taken off the path, where its files could pass for
 * modules that the package needs. */
#define PYTHON_RUN(module) \
    "import sys; sys.path = [p for p in sys.path if p]; from phonocache." module " import main; main()"
#define PYTHON_ADVICE "its Python needs the phonocache package, and PHONOCACHE_PYTHON chooses another"

/* That variable, else the interpreter of the environment that this program was installed into, else python3.
 */
struct path python_find(void);
