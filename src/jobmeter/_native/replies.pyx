"""Rows of cells from the schedulers' long replies, which Python is too slow to take apart."""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.list cimport PyList_GetItem, PyList_New, PyList_SetItem
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from . cimport _csrc as c
from ._helpers cimport decoded

cdef enum:
    TEXT_CELL, NUMBER_CELL, MOMENT_CELL, SHARED_CELL

cdef enum:
    MOST_SHARED_BYTES = 512
    MOST_SHARED_CELLS = 16384


@cython.final
cdef class RowMaker:
    """Makes the rows of one reply. jobmeter._native.cells describes the cells.

    A field that a record lacks is `absent`. `unescape` is for PBS's strings.
    """

    cdef uint8_t kinds[c.MOST_FIELDS]
    cdef uint8_t widths[c.MOST_FIELDS]
    cdef size_t cell_count, field_count
    cdef list readers, known, fields
    cdef object absent, unescape

    def __cinit__(self, cells, absent=None, unescape=None):
        self.fields = [field.encode() for cell in cells for field in cell.fields]
        if not 0 < len(self.fields) <= c.MOST_FIELDS or not all([cell.fields for cell in cells]):
            raise ValueError(f"a row has 1 to {c.MOST_FIELDS} fields, and each cell has some")
        self.cell_count, self.field_count = len(cells), len(self.fields)
        for i, cell in enumerate(cells):
            self.kinds[<size_t>i] = ("text", "number", "moment", "shared").index(cell.kind)
            self.widths[<size_t>i] = len(cell.fields)
        self.readers = [cell.read for cell in cells]
        self.known = [{} for _ in cells]
        self.absent, self.unescape = absent, unescape

    def from_fields(self, list fields not None):
        cdef c.picked values[c.MOST_FIELDS]
        cdef bytes field
        cdef size_t i
        cdef list encoded = [text.encode() for text in fields]
        if <size_t>len(encoded) != self.field_count:
            raise ValueError(f"a row has {self.field_count} fields, not {len(encoded)}")
        for i, field in enumerate(encoded):
            values[i] = c.picked(field, len(field), False)
        return self.row(values)

    def from_slurm(self, bytes block not None, bytes separator not None):
        """Each line as a row if it is a whole one, and otherwise as text."""
        cdef c.picked values[c.MOST_FIELDS]
        cdef c.key mark = c.key(separator, len(separator))
        cdef const char *text = block
        cdef const char *end = text + len(block)
        cdef const char *start
        cdef size_t count
        cdef list lines = []
        if not separator:
            raise ValueError("an empty separator")
        while text:
            start = text
            text = c.split_slurm_line(mark, text, end, values, &count)
            if count == self.field_count and not memchr(start, c"\n", values[0].length):
                lines.append(self.row(values))
            else:
                lines.append(decoded(start, (text - mark.length - 1 if text else end) - start))
        return lines

    def from_pbs(self, bytes block not None, bytes indent not None):
        """The first field is the entry's name. A resource is named as `Resource_List.mem`."""
        names = [field.partition(b".")[::2] for field in self.fields[1:]]
        return self.pick(c.pick_pbs_entry, block, indent, names)

    def from_xml(self, bytes block not None, bytes mark not None):
        """The first field is the rest of the record's own tag."""
        names = [(field, b"") for field in self.fields[1:]]
        return self.pick(c.pick_xml_record, block, mark, names)

    cdef list pick(self, c.record_reader *read, bytes block, bytes mark, list names):
        cdef c.picker picker
        cdef c.picked values[c.MOST_FIELDS]
        cdef bytes name, member
        cdef const char *text = block
        cdef const char *end = text + len(block)
        cdef list rows = []
        memset(&picker, 0, sizeof(picker))
        picker.mark = c.key(mark, len(mark))
        for name, member in names:
            if not c.picker_add(&picker, c.key(name, len(name)), c.key(member, len(member))):
                raise ValueError("a field with no name")
        while text:
            text = read(&picker, text, end, values)
            rows.append(self.row(values))
        return rows

    cdef list row(self, const c.picked *values):
        # Under the limited API, Cython's own indexing makes an int of each index.
        cdef list row = PyList_New(self.cell_count)
        cdef uint64_t number
        cdef size_t i
        for i in range(self.cell_count):
            if self.kinds[i] == SHARED_CELL:
                cell = self.shared(i, values)
            else:
                number = c.ABSENT
                if self.kinds[i] == NUMBER_CELL:
                    number = c.parse_digits(values.text, values.length)
                elif self.kinds[i] == MOMENT_CELL:
                    number = c.parse_timestamp(values.text, values.length)
                cell = self.text(values) if number == c.ABSENT else <object>number
            Py_INCREF(cell)
            PyList_SetItem(row, i, cell)
            values += self.widths[i]
        return row

    cdef text(self, const c.picked *value):
        if not value.text:
            return self.absent
        text = decoded(value.text, value.length)
        return self.unescape(text) if value.escaped else text

    cdef shared(self, size_t cell, const c.picked *values):
        cdef char spelling[MOST_SHARED_BYTES]
        cdef size_t size = 0, i
        cdef uint32_t header
        cdef dict known = <dict>PyList_GetItem(self.known, cell)
        for i in range(self.widths[cell]):
            if size + sizeof(header) + values[i].length > MOST_SHARED_BYTES:
                return self.read(cell, values)
            header = values[i].length << 2 | values[i].escaped << 1 | (values[i].text != NULL)
            memcpy(&spelling[size], &header, sizeof(header))
            if values[i].text:
                memcpy(&spelling[size + sizeof(header)], values[i].text, values[i].length)
            size += sizeof(header) + values[i].length
        key = spelling[:size]
        cdef PyObject *found = PyDict_GetItem(known, key)
        if found:
            return <object>found
        if len(known) == MOST_SHARED_CELLS:
            known.clear()
        meaning = known[key] = self.read(cell, values)
        return meaning

    cdef read(self, size_t cell, const c.picked *values):
        cdef size_t i
        return self.readers[cell](*[self.text(&values[i]) for i in range(self.widths[cell])])
