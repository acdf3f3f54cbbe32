#include "reader_field.h"

#include "arguments.h"
#include "hooks.h"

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

PyObject *reader_field_survey(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *tuple;
    KeyListObject *keys;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &tuple, key_list_type, &keys))
        return NULL;
    struct reader_field own;
    pc_field field = {0};
    npy_intp count = (npy_intp)pc_key_list_count(keys->list);
    PyObject *lengths =
        reader_field_init(&own, tuple, &field) ? PyArray_SimpleNew(1, &count, NPY_INT32) : NULL;
    pc_status status = PC_NO_MEMORY;
    if (lengths)
        WITHOUT_GIL(status = pc_field_survey(&field, keys->list, PyArray_DATA((PyArrayObject *)lengths)));
    reader_field_fini(&own);
    if (status != PC_OK) {
        Py_XDECREF(lengths);
        return raise_status(status);
    }
    return Py_BuildValue("NNOi", lengths,
                         field.axis == PC_AXIS_VARYING ? Py_NewRef(Py_None) : PyLong_FromLong(field.axis),
                         field.is_listed ? Py_True : Py_False, (int)field.dtype);
}
