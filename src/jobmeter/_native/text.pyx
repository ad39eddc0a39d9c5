"""Prometheus labels for every page, and the records of PBS's job files."""

import sys

from cpython.exc cimport PyErr_Clear
from cpython.list cimport PyList_GetItem
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdlib cimport free

from . cimport _csrc as c
from ._helpers cimport decoded


cdef extern from "Python.h":
    # Unchecked, since `try` around each value would slow cluster mode's 100,000 label sets.
    const char *utf8_or_null "PyUnicode_AsUTF8AndSize"(object, Py_ssize_t *) noexcept


cdef encode(value, c.key *utf8):
    """Points `utf8` at the value as text, and returns the object that owns those bytes."""
    cdef Py_ssize_t length
    text = value if type(value) is str else str(value)
    utf8.name = utf8_or_null(text, &length)
    if not utf8.name:  # a file's name that is not UTF-8
        PyErr_Clear()
        text = text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
        utf8.name = PyUnicode_AsUTF8AndSize(text, &length)
    utf8.length = length
    return text


cdef int append_label(c.buffer *out, label, value, bint cut) except -1:
    cdef c.key utf8
    cdef Py_ssize_t length
    cdef const char *name = PyUnicode_AsUTF8AndSize(label, &length)
    _owner = encode(value, &utf8)
    if not c.label_append(out, c.key(name, length), c.label_cut(utf8) if cut else utf8):
        raise MemoryError
    return 0


cdef str take_in_braces(c.buffer *out):
    """The labels in the buffer, which is then empty. No labels get no braces."""
    cdef size_t length = out.length
    if not length:
        return ""
    out.bytes[0], out.bytes[length], out.length = c"{", c"}", 0
    return decoded(out.bytes, length + 1)


def label_value(value):
    """The value as a label holds it: valid UTF-8 of at most 256 bytes, not yet escaped."""
    cdef c.key utf8
    _owner = encode(value, &utf8)
    utf8 = c.label_cut(utf8)
    return decoded(utf8.name, utf8.length)


def render_labels(values, type uncut not None):
    """`a="1",b="2"`, without those that are None. Values of the type `uncut` keep their length."""
    cdef c.buffer out = c.buffer(NULL, 0, 0, False)
    try:
        for name, value in values.items():
            if value is not None:
                append_label(&out, name, value, not isinstance(value, uncut))
        return out.bytes[1:out.length] if out.length else b""
    finally:
        free(out.bytes)


def labels(**values):
    """`{a="1",b="2"}`, without those that are None, empty or zero."""
    cdef c.buffer out = c.buffer(NULL, 0, 0, False)
    try:
        for name, value in values.items():
            if value:
                append_label(&out, name, value, True)
        return take_in_braces(&out)
    finally:
        free(out.bytes)


def labels_of(items, **attributes):
    """The `labels` of each item, with the value of each from the attribute so named."""
    cdef c.buffer out = c.buffer(NULL, 0, 0, False)
    cdef Py_ssize_t i, count = len(attributes)
    cdef list found = []
    cdef list names = list(attributes), sources = [sys.intern(each) for each in attributes.values()]
    try:
        for item in items:
            for i in range(count):
                value = getattr(item, <object>PyList_GetItem(sources, i))
                if value:
                    append_label(&out, <object>PyList_GetItem(names, i), value, True)
            found.append(take_in_braces(&out))
        return found
    finally:
        free(out.bytes)


def parse_pbs_records(bytes file not None):
    """The first record's offset, and each name, resource and value. None without a whole chain."""
    cdef c.pbs_record record
    cdef list records = []
    start = c.pbs_first_record(file, len(file))
    if start < 0:
        return None
    record.next = start
    while c.pbs_read_record(file, len(file), record.next, &record):
        records.append((
            record.name[:record.name_length],
            record.resource[:record.resource_length],
            record.value[:record.value_length],
        ))
    return start, records
