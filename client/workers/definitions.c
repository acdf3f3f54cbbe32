#include "definitions.h"

#include "python_program.h"
#include "worker.h"

json_t *definitions_ask_python(const char *path, const json_t *names) {
    struct path python = python_find();
    const char *argv[] = {python.text, "-c", (PYTHON_RUN("_follow.definitions")), path, NULL};
    json_auto_t *reply = NULL;
    if (worker_ask(argv, names, &reply) != ST_OK)
        return NULL;
    json_t *digests = json_object_get(reply, "digests");
    return json_is_array(digests) ? json_incref(digests) : NULL;
}
