#include "reader_field.h"

#include "arguments.h"
#include "hooks.h"
#include "loader_steps.h"

bool reader_field_init(struct reader_field *own, PyObject *tuple, pc_field *field) {
    *own = (struct reader_field){0};
    PyObject *name, *axis, *padding;
    int is_listed;
    uint8_t dtype;
    if (!PyArg_ParseTuple(tuple, "O!OOpbO", dataset_type, &own->dataset, &name, &axis, &is_listed, &dtype,
                          &padding) ||
        !lent_value_init(&own->padding, padding, NULL, pc_text("")))
        return false;
    *field = (pc_field){.dataset = own->dataset->dataset,
                        .name = field_of(name, &own->name),
                        .axis = PC_AXIS_VARYING,
                        .is_listed = is_listed,
                        .dtype = dtype,
                        .padding = own->padding.value};
    return axis == Py_None || PyArg_Parse(axis, "i", &field->axis);
}

void reader_field_fini(struct reader_field *own) {
    lent_value_fini(&own->padding);
}

/* Appends the array for the lengths to `results`. */
static bool begin_survey(PyObject *pair, npy_intp key_count, struct reader_field *own,
                         struct field_survey *survey, PyObject *results) {
    PyObject *tuple;
    if (!PyArg_ParseTuple(pair, "O!b", &PyTuple_Type, &tuple, &survey->cast) ||
        !reader_field_init(own, tuple, &survey->field))
        return false;
    PyObject *lengths = PyArray_SimpleNew(1, &key_count, NPY_INT32);
    bool done = lengths && PyList_Append(results, lengths) == 0;
    survey->lengths = done ? PyArray_DATA((PyArrayObject *)lengths) : NULL;
    Py_XDECREF(lengths);
    return done;
}

static bool end_survey(const struct field_survey *survey, PyObject *results, Py_ssize_t index) {
    const pc_field *field = &survey->field;
    PyObject *found = Py_BuildValue(
        "ONOiON", PyList_GetItem(results, index),
        field->axis == PC_AXIS_VARYING ? Py_NewRef(Py_None) : PyLong_FromLong(field->axis),
        field->is_listed ? Py_True : Py_False, (int)field->dtype, survey->is_open ? Py_True : Py_False,
        PyArray_IntTupleFromIntp(survey->ndim, (const npy_intp *)survey->shape));
    return found && PyList_SetItem(results, index, found) == 0;
}

PyObject *reader_field_survey(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *pairs;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &pairs, key_list_type, &keys))
        return NULL;
    Py_ssize_t count = PyTuple_Size(pairs);
    struct field_survey *surveys = PyMem_Calloc((size_t)count, sizeof *surveys + sizeof(struct reader_field));
    if (!surveys)
        return PyErr_NoMemory();
    struct reader_field *own = (struct reader_field *)(surveys + count);
    PyObject *results = PyList_New(0);
    bool done = results;
    for (Py_ssize_t i = 0; done && i < count; i++)
        done = begin_survey(PyTuple_GetItem(pairs, i), (npy_intp)pc_key_list_count(keys->list), &own[i],
                            &surveys[i], results);
    pc_status status = PC_OK;
    if (done && count)
        WITHOUT_GIL(status = fields_survey(surveys, (size_t)count, keys->list));
    done = done && succeeded(status);
    for (Py_ssize_t i = 0; i < count; i++) {
        done = done && end_survey(&surveys[i], results, i);
        reader_field_fini(&own[i]);
    }
    PyMem_Free(surveys);
    if (!done)
        Py_CLEAR(results);
    return results;
}
