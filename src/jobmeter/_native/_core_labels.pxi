# Sets of labels for cluster mode, which makes 100,000 on every poll.

import sys

from cpython.list cimport PyList_GetItem
from cpython.unicode cimport PyUnicode_AsUTF8AndSize

cdef enum:
    MOST_LABEL_BYTES = 256
    MOST_LABEL_SET_BYTES = 8192


cdef Py_ssize_t append_label(char *out, Py_ssize_t size, object label, object value) except -1:
    """The new size of `out`, which keeps room for the closing brace."""
    cdef Py_ssize_t name_length, length, i
    if not value:
        return size
    if type(value) is not str:
        value = str(value)
    cdef const char *name = PyUnicode_AsUTF8AndSize(label, &name_length)
    cdef const char *text = PyUnicode_AsUTF8AndSize(value, &length)
    if length > MOST_LABEL_BYTES:
        length = MOST_LABEL_BYTES
        while text[length] & 0xC0 == 0x80:  # within a character
            length -= 1
    if size + name_length + 2 * length + len(b',=""}') > MOST_LABEL_SET_BYTES:
        raise ValueError("too many labels")
    out[size] = c"," if size else c"{"
    memcpy(&out[size + 1], name, name_length)
    memcpy(&out[size + 1 + name_length], b'="', 2)
    size += name_length + 3
    for i in range(length):
        if text[i] in b'\\"\n':
            out[size] = c"\\"
            size += 1
        out[size] = c"n" if text[i] == c"\n" else text[i]
        size += 1
    out[size] = c'"'
    return size + 1


cdef str closed_labels(char *out, Py_ssize_t size):
    out[size] = c"}"
    return decoded(out, size + 1) if size else ""


def labels(**values):
    """`{a="1",b="2"}`, without those that are empty. Values are cut to 256 bytes, and escaped."""
    cdef char out[MOST_LABEL_SET_BYTES]
    cdef Py_ssize_t size = 0
    for label, value in values.items():
        size = append_label(out, size, label, value)
    return closed_labels(out, size)


def labels_of(items, **attributes):
    """The `labels` of each item, with the value of each from the attribute so named."""
    cdef char out[MOST_LABEL_SET_BYTES]
    cdef Py_ssize_t size, i, count = len(attributes)
    cdef list found = []
    cdef list names = list(attributes), sources = [sys.intern(each) for each in attributes.values()]
    for item in items:
        size = 0
        for i in range(count):
            value = getattr(item, <object>PyList_GetItem(sources, i))
            size = append_label(out, size, <object>PyList_GetItem(names, i), value)
        found.append(closed_labels(out, size))
    return found
