"""Loads past samples into Prometheus, with the stale markers that scraping would have left."""

import functools
import re
import struct
import urllib.request

import cramjam

_STALE = struct.pack("<Q", 0x7FF0000000000002)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_pack = struct.Struct("<d").pack


def _varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


@functools.cache
def _frame(moment):
    """What stands before and after a value's eight bytes in a protobuf `Sample`."""
    stamp = b"\x10" + _varint(round(moment * 1000))
    return b"\x12" + _varint(9 + len(stamp)) + b"\x09", stamp


class Recorder:
    """Successive scrapes of one target, or evaluations of one rule."""

    def __init__(self):
        self.samples = {}
        self._present = set()

    def add(self, moment, values):
        before, after = _frame(moment)
        samples = self.samples
        for key in values.keys() - self._present:
            samples.setdefault(key, bytearray())
        for key in self._present - values.keys():
            samples[key] += before + _STALE + after
        for key, value in values.items():
            samples[key] += before + _pack(float(value)) + after
        self._present = set(values)

    def scrape(self, moment, page):
        """`None` is a scrape that failed."""
        lines = (page or b"").split(b"\n")
        values = dict(line.rsplit(b" ", 1) for line in lines if line and line[0] != 35)
        self.add(moment, values | {b"up": page is not None, b"scrape_samples_scraped": len(values)})

    def scraped(self, **target):
        return [(_parse(key.decode()) | target, data) for key, data in self.samples.items()]


def _parse(series):
    name, _, rest = series.partition("{")
    return {"__name__": name} | {
        label: re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), value)
        for label, value in _LABEL.findall(rest)
        if value
    }


def write(prometheus, series):
    def encode(labels):
        pairs = sorted(labels.items())
        return b"".join(_field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in pairs)

    message = b"".join(_field(1, encode(labels) + samples) for labels, samples in series)
    request = urllib.request.Request(
        f"http://{prometheus.address}/api/v1/write",
        bytes(cramjam.snappy.compress_raw(message)),
        {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"},
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300).close()
