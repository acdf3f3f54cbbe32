#include "tolerances.h"

static json_t *number_from(PyObject *object) {
    double number = PyFloat_AsDouble(object);
    return number > 0 ? json_real(number) : NULL;
}

bool tolerance_from_object(PyObject *object, json_t **tolerance) {
    if (!PyDict_Check(object)) {
        *tolerance = number_from(object);
        return !PyErr_Occurred();
    }
    *tolerance = json_object();
    PyObject *name, *number;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, &name, &number);) {
        const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
        if (!text || json_object_set_new(*tolerance, text, number_from(number)) != 0) {
            if (!PyErr_Occurred())
                PyErr_NoMemory();
            return false;
        }
    }
    return true;
}

PyObject *tolerance_to_object(const json_t *tolerance) {
    if (!json_is_object(tolerance))
        return PyFloat_FromDouble(json_number_value(tolerance));
    PyObject *fields = PyDict_New();
    const char *name;
    json_t *number;
    json_object_foreach ((json_t *)tolerance, name, number) {
        PyObject *real = fields ? PyFloat_FromDouble(json_number_value(number)) : NULL;
        if (!real || PyDict_SetItemString(fields, name, real) != 0)
            Py_CLEAR(fields);
        Py_XDECREF(real);
    }
    return fields;
}
