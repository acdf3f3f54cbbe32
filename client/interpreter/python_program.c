#include "python_program.h"

#include <stdlib.h>
#include <unistd.h>

struct path python_find(void) {
    const char *chosen = getenv("PHONOCACHE_PYTHON");
    if (chosen && *chosen)
        return path_format("%s", chosen);
    struct path self = program_find("phonocache");
    struct path directory = path_parent(self.text);
    struct path beside = path_format("%s/python3", directory.text);
    bool is_own = access(PATH("%s/../pyvenv.cfg", directory.text), F_OK) == 0 ||
                  access(PATH("%s/../conda-meta", directory.text), F_OK) == 0;
    return is_own && access(beside.text, X_OK) == 0 ? beside : path_format("python3");
}
