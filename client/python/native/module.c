#define NATIVE_IMPORTS_NUMPY
#include "build_calls.h"
#include "checker_type.h"
#include "coding.h"
#include "from_record.h"
#include "hooks.h"
#include "hosting.h"
#include "migration_calls.h"
#include "probes.h"
#include "reader_field.h"
#include "remote_calls.h"
#include "round_type.h"
#include "row_digest.h"
#include "to_value.h"
#include "tolerances.h"
#include "traces.h"

static PyObject *report_hits(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    pc_report_hits();
    Py_RETURN_NONE;
}

static PyObject *digest(PyObject *module, PyObject *object) {
    (void)module;
    const char *data;
    Py_ssize_t size;
    if (PyArray_Check(object) && PyArray_IS_C_CONTIGUOUS((PyArrayObject *)object)) {
        data = PyArray_DATA((PyArrayObject *)object);
        size = PyArray_NBYTES((PyArrayObject *)object);
    } else if (!PyArg_Parse(object, "y#", &data, &size)) {
        return NULL;
    }
    pc_source source = pc_source_of((pc_bytes){data, (size_t)size});
    return PyBytes_FromStringAndSize((const char *)source.digest, sizeof source.digest);
}

static PyObject *digest_inputs(PyObject *module, PyObject *json) {
    (void)module;
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(json, &size);
    if (!data)
        return NULL;
    pc_source source;
    pc_status status = pc_source_of_inputs((pc_bytes){data, (size_t)size}, &source);
    return status == PC_OK ? PyBytes_FromStringAndSize((const char *)source.digest, sizeof source.digest)
                           : raise_status(status);
}

static PyObject *pack(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *value, *given = NULL;
    json_auto_t *tolerance = NULL;
    if (!PyArg_ParseTuple(arguments, "O|O", &value, &given) ||
        (given && !tolerance_from_object(given, &tolerance)))
        return NULL;
    struct lent_value lent;
    PyObject *packed = NULL;
    if (lent_value_init(&lent, value, NULL, pc_text(""))) {
        void *bytes;
        size_t size;
        pc_status status = pc_value_pack(&lent.value, &bytes, &size);
        if (status == PC_OK && coding_round(bytes, tolerance))
            record_seal(bytes, RECORD_NO_SEED);
        packed = status == PC_OK ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : raise_status(status);
        free(bytes);
    }
    lent_value_fini(&lent);
    return packed;
}

static PyObject *unpack(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *data;
    Py_ssize_t size;
    pc_record *record;
    if (!PyArg_ParseTuple(arguments, "y#", &data, &size) ||
        !succeeded(pc_value_unpack((pc_bytes){data, (size_t)size}, &record)))
        return NULL;
    return object_from_record(record);
}

static PyObject *difference(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *first, *second, *given = NULL;
    json_auto_t *tolerance = NULL;
    if (!PyArg_ParseTuple(arguments, "OO|O", &first, &second, &given) ||
        (given && !tolerance_from_object(given, &tolerance)))
        return NULL;
    pc_record *a = record_from_object(first);
    pc_record *b = a ? record_from_object(second) : NULL;
    PyObject *how =
        b ? Py_BuildValue("z", value_compare(pc_record_value(a), pc_record_value(b), tolerance)) : NULL;
    pc_record_free(a);
    pc_record_free(b);
    return how;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static PyMethodDef functions[] = {
    {"set_hooks", METHOD(set_hooks), METH_VARARGS | METH_KEYWORDS, "Take the package's Python half."},
    {"pack", pack, METH_VARARGS,
     "A value as the bytes that a producer gives, rounded to a tolerance if there is one."},
    {"unpack", unpack, METH_VARARGS, "The value in such bytes, as a read would give it."},
    {"difference", difference, METH_VARARGS, "How two values differ by more than rounding, or None."},
    {"unchanged", probes_unchanged, METH_O, "Whether all probes find what they found."},
    {"row_digest", METHOD(row_digest), METH_FASTCALL, "The digest of what some containers have at an index."},
    {"survey", reader_field_survey, METH_VARARGS, "The lengths, axes and dtypes of some fields."},
    {"digest", digest, METH_O, "The source digest of some bytes, or of a contiguous array's."},
    {"digest_inputs", digest_inputs, METH_O, "The source digest of inputs in canonical JSON."},
    {"build", build_run, METH_VARARGS, "Run a build whose rows and workers a host brings."},
    {"end_tasks", build_end_tasks, METH_VARARGS, "List the rows that tasks have built as one build."},
    {"shard_of", build_shard_of, METH_VARARGS, "The shard that a key belongs to."},
    {"die_with_parent", build_die_with_parent, METH_NOARGS, "Have this process killed when its parent ends."},
    {"report_hits", report_hits, METH_NOARGS, "Send the daemon this process's uncounted direct hits."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "phonocache._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    import_array();
    job_set_definition_reader(definitions_read);
    PyObject *module = PyModule_Create(&definition);
    if (module && probes_init() && PyModule_AddFunctions(module, remote_calls) == 0 &&
        PyModule_AddFunctions(module, stream_calls) == 0 && PyModule_AddFunctions(module, trace_calls) == 0 &&
        PyModule_AddFunctions(module, migration_calls) == 0 &&
        PyModule_AddFunctions(module, order_calls) == 0 && PyModule_AddFunctions(module, build_calls) == 0 &&
        (checker_type = add_type(module, &checker_spec)) && (cache_type = add_type(module, &cache_spec)) &&
        (dataset_type = add_type(module, &dataset_spec)) &&
        (key_list_type = add_type(module, &key_list_spec)) && add_type(module, &reader_spec) &&
        add_type(module, &manifest_spec) && (round_type = add_type(module, &round_spec)) &&
        (keys_type = add_type(module, &keys_spec)) &&
        PyModule_AddStringConstant(module, "version", pc_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
