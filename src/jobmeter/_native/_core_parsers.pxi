# The parsers of csrc/, for Python.

cdef size_t fill_keys(c.key *keys, list names) except? 0:
    cdef bytes name
    at_most(len(names), c.MAX_KEYS, "keys in a file")
    for i, name in enumerate(names):
        keys[<size_t>i] = c.key(name, len(name))
    return len(names)


def parse_number(bytes text not None):
    return optional(c.parse_number(text, len(text)))


def parse_cpu_list(bytes text not None):
    return optional(c.parse_cpu_list(text, len(text)))


def count_ids(bytes text not None):
    return c.count_ids(text, len(text), b"\n")


def parse_keyed(bytes text not None, list names not None, bint pressure=False):
    """Whether the text is sound, and the value of each name."""
    cdef c.key keys[c.MAX_KEYS]
    cdef uint64_t values[c.MAX_KEYS]
    cdef size_t count = fill_keys(keys, names)
    cdef bint sound = c.parse_keyed(text, len(text), pressure, keys, count, values)
    return sound, [optional(values[i]) for i in range(count)]


cdef void append_device(
    void *found, uint32_t major, uint32_t minor, size_t key, uint64_t value
) noexcept with gil:
    (<list>found).append((major, minor, key, value))


def parse_devices(bytes text not None, list names not None):
    """Whether the text is sound, and each major, minor, position in `names` and value."""
    cdef c.key keys[c.MAX_KEYS]
    cdef list found = []
    cdef size_t count = fill_keys(keys, names)
    cdef bint sound = c.parse_devices(text, len(text), keys, count, append_device, <void *>found)
    return sound, found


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
