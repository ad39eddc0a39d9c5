# What several modules need. Each gets its own copy, so that none has to load another.

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport strerror


cdef inline raise_errno(int number, path):
    raise OSError(number, strerror(number).decode("UTF-8", "replace"), path)


cdef inline str decoded(const char *text, size_t length):
    return PyUnicode_DecodeUTF8(text, length, "replace")
