/* The steps of the loader's order that go row by row. */
#include "loader_steps.h"
#include "native.h"

/* NULL with an exception, unless it is a contiguous vector of that type. */
static void *data_of(PyObject *object, int type, size_t *count) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_Check(object) || !PyArray_ISCARRAY_RO(array) || PyArray_NDIM(array) != 1 ||
        !PyArray_EquivTypenums(PyArray_TYPE(array), type))
        return PyErr_Format(PyExc_TypeError, "%R is no vector of the right type", object);
    *count = (size_t)PyArray_SIZE(array);
    return PyArray_DATA(array);
}

static PyObject *cut_batches(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *rows, *lengths;
    Py_ssize_t batch_size, begun;
    int packs;
    struct cutting cutting;
    size_t known;
    if (!PyArg_ParseTuple(arguments, "OOnndp", &rows, &lengths, &batch_size, &begun, &cutting.max_tokens,
                          &packs) ||
        !(cutting.rows = data_of(rows, NPY_INT64, &cutting.count)) ||
        !(cutting.lengths = data_of(lengths, NPY_FLOAT64, &known)))
        return NULL;
    cutting.batch_size = (size_t)batch_size;
    cutting.begun = (size_t)begun;
    cutting.packs = packs;
    int64_t *bounds = PyMem_Malloc((cutting.count + 1) * sizeof *bounds);
    if (!bounds)
        return PyErr_NoMemory();
    size_t count = WITHOUT_GIL(cutting_run(&cutting, bounds));
    PyObject *result =
        PyBytes_FromStringAndSize((const char *)bounds, (Py_ssize_t)((count + 1) * sizeof *bounds));
    PyMem_Free(bounds);
    return result;
}

/* NULL with an exception. */
static PyObject *key_at(PyObject *lists, size_t index, uint32_t *corpus) {
    for (*corpus = 0;; ++*corpus) {
        PyObject *keys = PyTuple_GetItem(lists, *corpus);
        if (!keys)
            return NULL;
        const pc_key_list *list = ((KeyListObject *)keys)->list;
        if (index < pc_key_list_count(list)) {
            pc_bytes key = pc_key_list_at(list, index);
            return PyUnicode_FromStringAndSize(key.data, (Py_ssize_t)key.size);
        }
        index -= pc_key_list_count(list);
    }
}

/* The rows count through a tuple of KeyLists. Gives their keys, and for each its list's number as a uint32.
 */
static PyObject *take_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *lists, *given;
    const int64_t *rows;
    size_t count;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyTuple_Type, &lists, &given) ||
        !(rows = data_of(given, NPY_INT64, &count)))
        return NULL;
    PyObject *corpora = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(uint32_t)));
    PyObject *keys = corpora ? PyList_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; keys && i < count; i++) {
        PyObject *key = key_at(lists, (size_t)rows[i], (uint32_t *)PyBytes_AsString(corpora) + i);
        if (!key || PyList_SetItem(keys, (Py_ssize_t)i, key) != 0)
            Py_CLEAR(keys);
    }
    return Py_BuildValue("NN", keys, corpora);
}

PyMethodDef order_calls[] = {CALL(cut_batches), CALL(take_keys), {0}};
