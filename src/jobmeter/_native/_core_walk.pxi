# The search of a cgroup hierarchy for the directories of jobs.

cdef extern from "Python.h":
    str PyUnicode_DecodeFSDefault(const char *)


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


cdef extern from "fcntl.h" nogil:
    enum:
        AT_SYMLINK_NOFOLLOW

    int fstatat(int, const char *, struct_stat *, int)


cdef list subdirectories(str path):
    """Name, inode and owner of each."""
    cdef bytes encoded = os.fsencode(path)
    cdef DIR *directory = opendir(encoded)
    cdef dirent *entry
    cdef struct_stat status
    cdef list found = []
    if not directory:
        raise_errno(errno, path)
    try:
        while (entry := readdir(directory)):
            if entry.d_type != DT_DIR and entry.d_type != DT_UNKNOWN:
                continue
            name = <bytes>entry.d_name
            if name == b"." or name == b"..":
                continue
            if fstatat(dirfd(directory), entry.d_name, &status, AT_SYMLINK_NOFOLLOW):
                continue
            if S_ISDIR(status.st_mode):
                found.append((PyUnicode_DecodeFSDefault(name), status.st_ino, status.st_uid))
    finally:
        closedir(directory)
    return found


def walk(str root, str start, is_wanted, leads_on, enter, on_error):
    """The inodes of the wanted directories below `start`, by their paths relative to `root`.

    A wanted directory is searched too only if it `leads_on`. `enter(path, owner)` is asked before
    a directory is listed, so that it can watch it first.
    """
    cdef dict found = {}
    cdef list pending = [start]
    cdef str parent, path
    while pending:
        parent = pending.pop()
        try:
            children = subdirectories(f"{root}/{parent}")
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(error)
            continue
        for name, inode, owner in children:
            path = f"{parent}/{name}" if parent else name
            if is_wanted(path):
                found[path] = inode
                if not leads_on(path):
                    continue
            if enter(path, owner):
                pending.append(path)
    return found


def list_members(str path, size_t most_bytes):
    """The pids in a cgroup and in all below it, as text."""
    cdef bytes encoded = os.fsencode(path)
    cdef const char *top = encoded
    cdef char *buffer = <char *>malloc(most_bytes)
    cdef size_t length
    if not buffer:
        raise MemoryError
    try:
        with nogil:
            length = c.list_members(top, buffer, most_bytes)
        # What follows the last line break was cut.
        return buffer[:length].split(b"\n")[:-1]
    finally:
        free(buffer)
