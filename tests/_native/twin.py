"""The parsers of csrc/ in plain Python, written from the formats and not from the C."""

import re
import struct

UNLIMITED = 2**64 - 2
_BLANKS = b" \t\r\n"


def _digits(text):
    return min(int(text), UNLIMITED) if text.isdigit() and int(text) < 2**64 else None


def number(text):
    text = text.strip(_BLANKS)
    return UNLIMITED if text == b"max" else _digits(text)


def cpu_list(text):
    if not (text := text.strip(_BLANKS)):
        return 0
    count = 0
    for span in text.split(b","):
        match = re.fullmatch(rb"(\d+)(?:-(\d+))?", span)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= 2**20:
            return None
        count += int(match[2] or match[1]) - int(match[1]) + 1
    return count


def ids(text):
    return len(re.findall(rb"\d\n", text))


def keyed(text, names, pressure=False):
    *lines, cut = text.split(b"\n")
    sound, values = bool(lines) and not cut, dict.fromkeys(names)
    for line in filter(None, lines):
        name, space, rest = line.partition(b" ")
        if not space:
            sound = False
        elif name in values:
            values[name] = number((space + rest).partition(b" total=")[2] if pressure else rest)
            sound &= values[name] is not None
        else:
            sound &= line[-1:].isdigit()
    return sound, list(values.values())


def devices(text, names):
    *lines, cut = text.split(b"\n")
    sound, found = not cut, []
    for line in lines:
        device, words = None, iter(re.findall(rb"[^ \t\r=]+", line))
        for word in words:
            match = re.fullmatch(rb"(\d+):(\d+)", word)
            if match and max(map(int, match.groups())) < 2**32:
                device = tuple(map(int, match.groups()))
            elif word in names:
                value = number(next(words, b""))
                if device and value is not None and value < UNLIMITED:
                    found.append((*device, names.index(word), value))
                else:
                    sound = False
    return sound, found


def pbs_records(file):
    for start in range(0, min(len(file), 16384), 4):
        records, at = [], start
        while record := _pbs_record(file, at):
            records.append(record[1:])
            at += record[0]
        if records and file[at : at + 4] == struct.pack("i", -711):
            return start, records
    return None


def _pbs_record(file, at):
    if at + 24 > len(file):
        return None
    total, *lengths = struct.unpack_from("4i", file, at)
    used = 24 + sum(lengths)
    if min(lengths) < 0 or not 2 <= lengths[0] <= 256 or not used <= total <= used + 256:
        return None
    if at + used > len(file) or not file[at + 24 : at + 25].isalpha():
        return None
    strings = struct.unpack_from("{}s{}s{}s".format(*lengths), file, at + 24)
    return total, *(string.partition(b"\0")[0] for string in strings)
