#include "builds.h"
#include "coding.h"
#include "host.h"
#include "probes.h"
#include "row_call.h"
#include "values.h"

static PyObject *report_hits(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    pc_report_hits();
    Py_RETURN_NONE;
}

static PyObject *digest(PyObject *Py_UNUSED(module), PyObject *object) {
    const char *data;
    Py_ssize_t size;
    if (PyArray_Check(object) && PyArray_IS_C_CONTIGUOUS((PyArrayObject *)object)) {
        data = PyArray_DATA((PyArrayObject *)object);
        size = PyArray_NBYTES((PyArrayObject *)object);
    } else if (!PyArg_Parse(object, "y#", &data, &size)) {
        return NULL;
    }
    pc_source source = pc_source_of((pc_bytes){data, (size_t)size});
    return bytes_of_source(source);
}

static PyObject *digest_inputs(PyObject *Py_UNUSED(module), PyObject *json) {
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(json, &size);
    if (!data)
        return NULL;
    pc_source source;
    pc_status status = pc_source_of_inputs((pc_bytes){data, (size_t)size}, &source);
    return status == PC_OK ? bytes_of_source(source) : raise_status(status);
}

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *value, *given = NULL;
    json_auto_t *tolerance = NULL;
    if (!PyArg_ParseTuple(arguments, "O|O", &value, &given) ||
        (given && !tolerance_from_object(given, &tolerance)))
        return NULL;
    SCOPED_VALUE lent;
    void *bytes;
    size_t size;
    if (!lent_value_init(&lent, value, NULL, pc_text("")) ||
        !succeeded(pc_value_pack(&lent.value, &bytes, &size)))
        return NULL;
    if (coding_round(bytes, tolerance))
        record_seal(bytes, RECORD_NO_SEED);
    PyObject *packed = bytes_of(slice_of(bytes, size));
    free(bytes);
    return packed;
}

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *data;
    Py_ssize_t size;
    pc_record *record;
    if (!PyArg_ParseTuple(arguments, "y#", &data, &size) ||
        !succeeded(pc_value_unpack((pc_bytes){data, (size_t)size}, &record)))
        return NULL;
    return object_from_record(record);
}

static PyObject *difference(PyObject *Py_UNUSED(module), PyObject *arguments) {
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

static json_t *definitions_read(const char *path, const json_t *names) {
    PyGILState_STATE gil = PyGILState_Ensure();
    struct raised pending = take_raised();
    PyObject *text = PyObject_CallFunction(hooks.read_definitions, "yN", path, text_of_json(names));
    const char *data = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    json_t *digests = data ? json_loads(data, 0, NULL) : NULL;
    Py_XDECREF(text);
    end_quiet_hook(pending);
    PyGILState_Release(gil);
    return digests;
}

static PyMethodDef functions[] = {
    {"set_hooks", METHOD(set_hooks), METH_VARARGS | METH_KEYWORDS, NULL},
    {"digest", digest, METH_O, NULL},
    {"digest_inputs", digest_inputs, METH_O, NULL},
    {"report_hits", report_hits, METH_NOARGS, NULL},
    CALL(pack),
    CALL(unpack),
    CALL(difference),
    {0},
};

static bool add_functions(PyObject *module) {
    PyMethodDef *tables[] = {build_calls,  hosting_calls, migration_calls,  order_calls, probe_calls,
                             reader_calls, remote_calls,  row_digest_calls, trace_calls};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (PyModule_AddFunctions(module, tables[i]) != 0)
            return false;
    return true;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static bool add_types(PyObject *module) {
    return (checker_type = add_type(module, &checker_spec)) && (cache_type = add_type(module, &cache_spec)) &&
           (dataset_type = add_type(module, &dataset_spec)) &&
           (key_list_type = add_type(module, &key_list_spec)) && add_type(module, &reader_spec) &&
           add_type(module, &manifest_spec) && (round_type = add_type(module, &round_spec)) &&
           (keys_type = add_type(module, &keys_spec));
}

static bool add_constants(PyObject *module) {
    return PyModule_AddStringConstant(module, "version", pc_version()) == 0 &&
           PyModule_AddStringMacro(module, WHOLE_ROW) == 0 && PyModule_AddIntMacro(module, WITNESSES) == 0 &&
           PyModule_AddIntMacro(module, WORKER_FD) == 0 &&
           PyModule_AddIntMacro(module, BATCHING_UNCHECKED) == 0 &&
           PyModule_AddIntMacro(module, BATCHING_PADDED) == 0 &&
           PyModule_AddIntMacro(module, BATCHING_EQUAL) == 0 &&
           PyModule_AddIntMacro(module, BATCHING_ALONE) == 0;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "phonocache._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
    if (!import_numpy())
        return NULL;
    job_set_definition_reader(definitions_read);
    SCOPED_OBJECT *module = PyModule_Create(&definition);
    bool is_made =
        module && probes_init() && add_functions(module) && add_types(module) && add_constants(module);
    return is_made ? Py_NewRef(module) : NULL;
}
