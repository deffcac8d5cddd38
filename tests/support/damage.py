"""Ways in which a file goes bad."""

import os


def cut(path, size=1000):
    path.chmod(0o644)
    os.truncate(path, size)


def overwrite(path, offset=None, count=8):
    """Flips that many bytes, by default in the middle."""
    path.chmod(0o644)
    with path.open("r+b") as file:
        start = file.seek(path.stat().st_size // 2 if offset is None else offset)
        flipped = bytes(byte ^ 0xFF for byte in file.read(count))
        file.seek(start)
        file.write(flipped)


def rot(path):
    """As a failing disk does it: the file's size and its time stay as they were."""
    status = path.stat()
    overwrite(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
