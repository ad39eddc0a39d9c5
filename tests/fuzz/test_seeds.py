"""Every fuzz target, on its seeds and on a fixed set of their mutations."""

import random
import struct
import subprocess

import pytest

from tests.fuzz import targets

INSERTS = [b"\0", b"\n", b"\r\n", b" ", b"\xff", b"-", b"9" * 25, b"=", b"[", b'"', b"\\"]


def with_mutations(seeds, count):
    chance = random.Random(1)
    yield from seeds
    for _ in range(count):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 4)):
            start = chance.randint(0, len(data))
            end = start + chance.choice([0, 1, 1, 8, len(data)])
            data[start:end] = chance.choice([b"", chance.randbytes(1), chance.choice(INSERTS)])
        yield bytes(data)


@pytest.mark.parametrize("name", targets.C_TARGETS)
def test_a_c_target_passes_under_sanitizers(c_builder, name):
    program = c_builder.program(targets.c_source(name), targets.HERE / "replay.c")
    inputs = list(with_mutations(targets.c_seeds(name), 5000))
    stream = b"".join(struct.pack("I", len(data)) + data for data in inputs)
    done = subprocess.run([program], input=stream, capture_output=True)
    assert (done.stderr.decode(), done.stdout) == ("", b"%d\n" % len(inputs))


@pytest.mark.parametrize("name", targets.PYTHON_TARGETS)
def test_a_python_target_passes(name):
    target = targets.python_target(name)
    for data in with_mutations(target.SEEDS, getattr(target, "MUTATIONS_IN_A_TEST", 200)):
        target.fuzz_one(data)
