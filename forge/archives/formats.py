"""The archive formats, and the suffixes that ask for them."""

from enum import StrEnum


class Format(StrEnum):
    """Each value is the canonical suffix. The order is that of the download menu."""

    ZIP = "zip"
    TAR_GZ = "tar.gz"
    TAR_BZ2 = "tar.bz2"
    TAR = "tar"


# Longer suffixes first: `x.tar.gz` is a tar.gz of `x`, not a gz of `x.tar`.
_SUFFIXES = {
    "tar.gz": Format.TAR_GZ,
    "tar.bz2": Format.TAR_BZ2,
    "zip": Format.ZIP,
    "tar": Format.TAR,
    **dict.fromkeys(("tgz", "gz"), Format.TAR_GZ),
    **dict.fromkeys(("tbz", "tbz2", "tb2", "bz2"), Format.TAR_BZ2),
}


def split_format(name: str) -> tuple[str, Format] | None:
    """Removes exactly one known suffix."""
    for suffix, archive_format in _SUFFIXES.items():
        if name.endswith(f".{suffix}"):
            return name[: -len(suffix) - 1], archive_format
    return None
