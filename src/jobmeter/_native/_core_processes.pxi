# Reading /proc. Each batch is read in one `nogil` block: winning the GIL back can take 5 ms.

from libc.errno cimport ENOMEM, ESRCH
from libc.stdlib cimport strtol
from libc.string cimport memset, strndup


cdef struct Look:
    int pid, error
    c.proc_stat stat
    c.proc_status status
    char *groups
    c.process *process


@cython.final
cdef class Batch:
    """Owns what one round of reads needs."""

    cdef c.proc proc
    cdef bint is_open
    cdef Look *looks
    cdef size_t count

    def __cinit__(self, str path not None, list pids not None, int keep_below=0):
        cdef bytes encoded = os.fsencode(path)
        self.is_open = True
        if error := c.proc_open(&self.proc, encoded, keep_below):
            raise_errno(error, path)
        self.looks = <Look *>calloc(len(pids) + 1, sizeof(Look))
        if not self.looks:
            raise MemoryError
        for pid in pids:
            self.looks[self.count].pid = pid
            self.count += 1

    def __dealloc__(self):
        for i in range(self.count):
            free(self.looks[i].groups)
        free(self.looks)
        if self.is_open:
            c.proc_close(&self.proc)


cdef struct Entry:
    long pid
    uint64_t inode


cdef enum:
    ENTRIES_AT_ONCE = 4096
    PID_BUCKETS = 8192


def list_processes(str path not None):
    """The inode of each pid's directory. The kernel gives a new process a new one."""
    cdef bytes encoded = os.fsencode(path)
    cdef DIR *directory = opendir(encoded)
    cdef Entry entries[ENTRIES_AT_ONCE]
    cdef dirent *entry = NULL
    cdef char *end
    cdef size_t i, count = ENTRIES_AT_ONCE
    cdef dict found = {}
    if not directory:
        raise_errno(errno, path)
    try:
        while count == ENTRIES_AT_ONCE:
            count = 0
            with nogil:
                while count < ENTRIES_AT_ONCE:
                    entry = readdir(directory)
                    if not entry:
                        break
                    entries[count].pid = strtol(entry.d_name, &end, 10)
                    entries[count].inode = entry.d_ino
                    count += not end[0] and 0 < entries[count].pid < 1 << 30
            for i in range(count):
                found[entries[i].pid] = entries[i].inode
    finally:
        closedir(directory)
    return found


def read_credentials(str path not None, list pids not None):
    """For each pid its real uid and the text of its supplementary groups, or an errno."""
    cdef Batch batch = Batch(path, pids)
    cdef Look *look
    cdef size_t i
    with nogil:
        for i in range(batch.count):
            look = &batch.looks[i]
            look.error = c.proc_read_status(&batch.proc, look.pid, &look.status)
            if not look.error:
                look.groups = strndup(look.status.groups.name, look.status.groups.length)
                look.error = 0 if look.groups else ENOMEM
    return [
        batch.looks[i].error or (batch.looks[i].status.uid, <bytes>batch.looks[i].groups)
        for i in range(batch.count)
    ]


def read_lineages(str path not None, list pids not None):
    """For each pid its start, parent and session, or an errno. Can hang."""
    cdef Batch batch = Batch(path, pids)
    cdef Look *looks = batch.looks
    cdef size_t i
    with nogil:
        for i in range(batch.count):
            looks[i].error = c.proc_read_stat(&batch.proc, looks[i].pid, &looks[i].stat)
    return [
        looks[i].error or (looks[i].stat.start, looks[i].stat.parent, looks[i].stat.session)
        for i in range(batch.count)
    ]


cdef tuple as_tuple(c.spent spent):
    return spent.user, spent.system, spent.major_faults


@cython.final
cdef class Process:
    """One process and its last readings. It owns up to two descriptors."""

    cdef c.process process
    cdef bint is_being_read

    def __cinit__(self, int pid, uint64_t start, uint64_t parent, uint64_t session):
        c.process_init(&self.process, pid, start)
        self.process.stat.parent = parent
        self.process.stat.session = session

    def __dealloc__(self):
        c.process_close_files(&self.process)

    def close_files(self):
        if not self.is_being_read:
            c.process_close_files(&self.process)

    def doubt(self):
        """Have it read in full next time, even if it seems not to have run."""
        if not self.is_being_read:
            c.process_doubt(&self.process)

    @property
    def pid(self):
        return self.process.pid

    @property
    def start(self):
        return self.process.stat.start

    @property
    def parent(self):
        return self.process.stat.parent

    @property
    def session(self):
        return self.process.stat.session

    @property
    def own(self):
        return as_tuple(self.process.stat.own)

    @property
    def reaped(self):
        return as_tuple(self.process.stat.reaped)


cdef void read_in_order(c.proc *proc, Look *looks, size_t count) noexcept nogil:
    """An orphan gets its new parent in its sleep, and may be gone itself by the next reading."""
    cdef uint8_t gone[PID_BUCKETS]  # two pids in a bucket only cost a read
    cdef size_t i
    memset(gone, 0, sizeof(gone))
    for i in range(count):
        if gone[looks[i].process.stat.parent % PID_BUCKETS]:
            c.process_doubt(looks[i].process)
        looks[i].error = c.process_read(proc, looks[i].process)
        if looks[i].error == ESRCH:
            gone[<size_t>looks[i].process.pid % PID_BUCKETS] = True


def read_processes(str path not None, list processes not None, int keep_below):
    """Brings each up to date, in order. Returns those that failed, with errnos. Can hang."""
    cdef tuple held = tuple(processes)
    cdef Batch batch = Batch(path, [0] * len(held), keep_below)
    cdef Process process
    cdef size_t i
    for i in range(batch.count):
        process = <Process?>held[i]
        if process.is_being_read:
            raise RuntimeError("another thread is reading these processes")
        batch.looks[i].process = &process.process
    for process in held:
        process.is_being_read = True
    with nogil:
        read_in_order(&batch.proc, batch.looks, batch.count)
    for process in held:
        process.is_being_read = False
    return {held[i]: batch.looks[i].error for i in range(batch.count) if batch.looks[i].error}


cdef void add_spent(c.spent *total, c.spent more) noexcept:
    total.user += more.user
    total.system += more.system
    total.major_faults += more.major_faults


def sum_processes(list processes not None):
    """What they and their reaped children have spent; anon, the largest shmem, swap; counts."""
    cdef c.spent own = c.spent(0, 0, 0), reaped = c.spent(0, 0, 0)
    cdef uint64_t anon = 0, shmem = 0, swap = 0, alive = 0, threads = 0, running
    cdef c.process *process
    for each in processes:
        process = &(<Process?>each).process
        add_spent(&own, process.stat.own)
        add_spent(&reaped, process.stat.reaped)
        anon += process.anon
        shmem = max(shmem, process.shmem)
        swap += process.swap
        # A zombie counts its dead first thread.
        running = process.stat.threads - (process.stat.threads and process.stat.state == b"Z")
        threads += running
        alive += running > 0
    return as_tuple(own), as_tuple(reaped), (anon, shmem, swap), (alive, threads)
