#include "noted_hit.h"

#include "arguments.h"
#include "from_record.h"
#include "hooks.h"

enum { DIGEST_SIZE = sizeof(pc_source), LONGEST_NAME = 8192 };

static bool name_note(const char *scope, pc_query query, char hex[2 * DIGEST_SIZE]) {
    char name[LONGEST_NAME];
    size_t size = strlen(scope);
    if (!query.source || size + query.key.size + DIGEST_SIZE > sizeof name)
        return false;
    char *end = mempcpy(mempcpy(name, scope, size), query.key.data, query.key.size);
    end = mempcpy(end, query.source->digest, DIGEST_SIZE);
    pc_source digest = pc_source_of((pc_bytes){name, (size_t)(end - name)});
    for (size_t i = 0; i < 2 * (size_t)DIGEST_SIZE; i++)
        hex[i] = "0123456789abcdef"[digest.digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return true;
}

/* `entry` is a digest, then a path, in which a leading NUL stands for the project's folder. */
static bool file_holds(pc_cache *cache, const char *project, const pc_value *entry) {
    char path[LONGEST_NAME];
    pc_bytes bytes = entry->as.bytes;
    if (entry->kind != PC_BYTES || bytes.size <= DIGEST_SIZE || bytes.size + strlen(project) >= sizeof path)
        return false;
    const char *name = (const char *)bytes.data + DIGEST_SIZE;
    size_t is_inside = name[0] == 0;
    *(char *)mempcpy(stpcpy(path, is_inside ? project : ""), name + is_inside,
                     bytes.size - DIGEST_SIZE - is_inside) = 0;
    pc_source now;
    return pc_source_of_file(cache, path, &now) == PC_OK && memcmp(now.digest, bytes.data, DIGEST_SIZE) == 0;
}

/* NULL unless it has a list of files. */
static const pc_value *read_note(pc_dataset *notes, pc_query query, pc_record **record) {
    const pc_value *note = pc_get(notes, query, record) == PC_OK ? pc_record_value(*record) : NULL;
    bool fits = note && note->kind == PC_LIST && note->as.children.count == 2 &&
                note->as.children.items[0].kind == PC_STRING && note->as.children.items[1].kind == PC_LIST;
    return fits ? note->as.children.items : NULL;
}

static pc_record *read_if_current(DatasetObject *notes, pc_query note_query, const char *project,
                                  pc_dataset *records, pc_query query) {
    pc_record *before = NULL, *after = NULL, *record = NULL;
    const pc_value *note = read_note(notes->dataset, note_query, &before);
    bool holds = note != NULL;
    for (size_t i = 0; holds && i < note[1].as.children.count; i++)
        holds = file_holds(((CacheObject *)notes->cache)->cache, project, &note[1].as.children.items[i]);
    /* A job with other files may have replaced both meanwhile. */
    const pc_value *again = holds && pc_get(records, query, &record) == PC_OK
                                ? read_note(notes->dataset, note_query, &after)
                                : NULL;
    if (!again || again->as.bytes.size != note->as.bytes.size ||
        memcmp(again->as.bytes.data, note->as.bytes.data, note->as.bytes.size) != 0) {
        pc_record_free(record);
        record = NULL;
    }
    pc_record_free(before);
    pc_record_free(after);
    return record;
}

PyObject *noted_hit(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    if (count != 6)
        return PyErr_Format(PyExc_TypeError, "noted_hit() takes 6 arguments");
    const char *scope = PyBytes_AsString(arguments[1]);
    const char *project = PyBytes_AsString(arguments[2]);
    DatasetObject *records = (DatasetObject *)arguments[3];
    pc_source source;
    pc_query query;
    if (!scope || !project || !make_query(records, arguments[4], arguments[5], &source, &query, NULL))
        return NULL;
    char key[2 * DIGEST_SIZE];
    pc_record *record = NULL;
    if (name_note(scope, query, key))
        WITHOUT_GIL(record =
                        read_if_current((DatasetObject *)arguments[0], (pc_query){.key = {key, sizeof key}},
                                        project, records->dataset, query));
    if (record)
        return object_from_record(record);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
