"""Lists and opens a directory as dcgm-exporter does, until a line comes on standard input.

Exits 1 at a file that would harm a scrape. Otherwise prints how many different ones it has read.
"""

import os
import re
import select
import sys

directory, seen, stopping = sys.argv[1], set(), False
print("reading", flush=True)
while not stopping:
    stopping = bool(select.select([sys.stdin], [], [], 0)[0])
    for name in filter(re.compile(r"\d+(\.\d+)?").fullmatch, os.listdir(directory)):
        try:
            with open(os.path.join(directory, name)) as file:
                content, mode = file.read(), os.fstat(file.fileno()).st_mode
        except FileNotFoundError:
            continue  # the GPU has become idle
        lines = content.splitlines()
        is_whole = re.fullmatch(r"(\d{6}\[\d\]\n)+", content)
        if not is_whole or len(set(lines)) < len(lines) or not mode & 0o004:
            print(f"{name}, with mode {mode:o}, holds {content!r}")
            sys.exit(1)
        seen.add((name, content))
print(len(seen))
