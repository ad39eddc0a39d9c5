"""Freezes the lab's Grid Engine node into tests/data/nodes."""

import json
import lzma

from tests.support.recordings import GRID_ENGINE, NODES

# Files under /proc report no size, so tar would leave them empty.
FREEZE = """
rm -rf frozen; mkdir frozen
for process in /proc/[0-9]*; do
  grep -qs ^VmRSS "$process/status" || continue
  cp --parents "$process"/{stat,status,cgroup} frozen || rm -rf "frozen$process"
done
cp --parents /proc/stat /sys/fs/cgroup/cgroup.controllers frozen
cp -a --parents /etc/{hostname,passwd,default/gridengine} /var/lib/gridengine/default/common \
  /var/spool/gridengine/execd/*/{active_jobs,jobs} frozen
tar -cf /host/node.tar --numeric-owner -C frozen .
"""


def record(guest, truth):
    directory = NODES / GRID_ENGINE
    directory.mkdir(exist_ok=True)
    (directory / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
    guest.run(FREEZE)
    with lzma.open(directory / "node.tar.xz", "wb") as archive:
        archive.write((guest.shared / "node.tar").read_bytes())
