# Listing a directory, which Cython does not declare.

from libc.stdint cimport uint64_t


cdef extern from "dirent.h" nogil:
    enum:
        DT_DIR, DT_UNKNOWN

    ctypedef struct DIR:
        pass

    struct dirent:
        uint64_t d_ino
        unsigned char d_type
        char *d_name

    DIR *opendir(const char *)
    dirent *readdir(DIR *)
    int dirfd(DIR *)
    int closedir(DIR *)
