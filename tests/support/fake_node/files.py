"""Writing a fake node's files."""

MIB = 1 << 20
GIB = 1 << 30


def write(path, content, atomic=False):
    """Write bytes or text, making the directories above.

    By default the file keeps its inode, as the kernel's files do, which the agent holds open.
    `atomic` replaces it in one step, so that a running agent cannot find it half written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.with_name(f".{path.name}.draft") if atomic else path
    target.write_bytes(content if isinstance(content, bytes) else str(content).encode())
    return target.rename(path) if atomic else path
