"""The recipes that give GitHub's and GitLab's own bytes. Released bytes must never change."""

import bz2
import functools
import re
import zlib
from collections.abc import Generator
from datetime import datetime
from typing import Protocol
from zoneinfo import ZoneInfo

from forge.archives.spec import Recipe
from forge.archives.tarstream import pieces
from forge.base.errors import ForgeError
from forge.git.archive import Source
from forge.git.command import QUICK, clean_environment
from forge.git.process import pipeline
from forge.git.repository import open_repository

_PIECE_BYTES = 2**18
_GITHUB_ZONE = "America/Los_Angeles"
_GZIP_WRAPPER = 16 + zlib.MAX_WBITS


class _Compressor(Protocol):
    def compress(self, data: bytes, /) -> bytes: ...
    def flush(self) -> bytes: ...


@functools.cache
def has_gnu_gzip() -> bool:
    try:
        with pipeline([("gzip", "--version")], clean_environment(), QUICK) as output:
            return bool(re.match(rb"gzip \d", output.read()))
    except ForgeError:
        return False


def exact_bytes(source: Source, recipe: Recipe) -> Generator[bytes]:
    compressor: _Compressor | None = None
    if recipe is Recipe.ZIP_GITLAB:
        stream = source.zip("UTC0")
    elif recipe is Recipe.ZIP_GITHUB:
        stream = source.zip(_github_zone(source))
    elif recipe is Recipe.TAR_GZ and has_gnu_gzip():
        stream = source.tar(through=("gzip", "-cn"))
    else:
        stream = source.tar()
        if recipe is Recipe.TAR_GZ:  # valid, but not upstream's bytes
            compressor = zlib.compressobj(wbits=_GZIP_WRAPPER)
        elif recipe is Recipe.TAR_BZ2:
            compressor = bz2.BZ2Compressor(9)
    with stream as output:
        for piece in pieces(output, _PIECE_BYTES):
            yield compressor.compress(piece) if compressor else piece
    if compressor:
        yield compressor.flush()


def _github_zone(source: Source) -> str:
    """The zone's offset at the commit's time, so that git needs no zone data of the host's."""
    with open_repository(source.repository) as repository:
        committed_at = repository.commit(source.commit_id).committed_at
    is_summer = datetime.fromtimestamp(committed_at, ZoneInfo(_GITHUB_ZONE)).dst()
    return "PDT7" if is_summer else "PST8"
