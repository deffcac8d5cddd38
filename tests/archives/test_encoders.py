"""The fast encoders, against git's own tar and against other people's readers."""

import bz2
import contextlib
import io
import random
import struct
import tarfile
import tracemalloc
import zipfile
import zlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from zlib_ng import zlib_ng

from forge.archives.fast import bzip2, gzip, tarformat, zipformat
from forge.archives.fast import zip as fast_zip
from forge.archives.fast.pieces import PIECE_BYTES, Piece, Top, deflated, raw_pieces_of
from forge.archives.fast.pool import Pool
from forge.archives.tarstream import BadTarError, TarReader
from tests.support.effort import LONG
from tests.support.repos import APRIL_2023, LINK, PROGRAM, Repo
from tests.support.tools import need, run
from tests.support.unpack import unpack

TOP = Top(b"top/", APRIL_2023, "1" * 40)


def text(rng, size):
    """Words that recur, so that matches reach from each piece back into the one before."""
    words = [rng.randbytes(10).hex().encode() for _ in range(500)]
    return b"".join(rng.choices(words, k=size // 20 + 1))[:size]


TEXTURES = {
    "noise": lambda rng, size: rng.randbytes(size),
    "one run": lambda rng, size: bytes(size),
    # The worst case for bzip2's run-length step, which turns each four bytes into five.
    "runs of four": lambda rng, size: (b"aaaabbbb" * (size // 8 + 1))[:size],
    "text": text,
}


@pytest.fixture(scope="module")
def pool():
    with contextlib.closing(Pool(2)) as pool:
        yield pool


def encoded(suffix, tar, pool, top=TOP):
    """For a zip or tar.gz, the tar has no top folder."""
    if suffix == "tar.bz2":
        return bzip2.encode(tar, pool)
    return (fast_zip if suffix == "zip" else gzip).encode(top, deflated(raw_pieces_of(tar), pool))


def encode(suffix, data, pool, top=TOP):
    return b"".join(encoded(suffix, io.BytesIO(data), pool, top))


def near(piece):
    return st.builds(lambda n, by: max(0, n * piece + by), st.integers(0, 2), st.integers(-2, 2))


@pytest.mark.parametrize("texture", TEXTURES)
@settings(max_examples=6)
@given(size=near(bzip2.PIECE_BYTES))
def test_one_bzip2_stream_holds_all_the_bytes(pool, texture, size):
    original, stream = TEXTURES[texture](random.Random(1), size), bz2.BZ2Decompressor()
    assert stream.decompress(encode("tar.bz2", original, pool)) == original
    assert stream.eof
    assert stream.unused_data == b""


@pytest.mark.parametrize("texture", TEXTURES)
@settings(max_examples=6)
@given(size=near(PIECE_BYTES))
def test_one_gzip_member_holds_gits_own_tar(pool, tmp_path_factory, texture, size):
    repo, stream = Repo(tmp_path_factory.mktemp("tar") / "r.git"), zlib.decompressobj(31)
    files = {"a": "", "b/" + "c" * 99: TEXTURES[texture](random.Random(1), size), "d": (LINK, "a")}
    commit_id = repo.commit(files=files)
    top = Top(b"top/", APRIL_2023, commit_id)
    packed = encode("tar.gz", repo.output("archive", commit_id), pool, top)
    assert stream.decompress(packed) == repo.output("archive", "--prefix=top/", commit_id)
    assert stream.eof
    assert stream.unused_data == b""


def test_tar_headers_hold_a_size_and_a_time_past_their_fields():
    piece = Piece(b"n" * 300, b"0", 0o664, 8**11)
    headers = tarformat.opening("1" * 40, 8**11) + tarformat.header(b"top/", piece, 8**11)
    with tarfile.open(fileobj=io.BytesIO(headers)) as archive:
        member = archive.next()
    assert (member.name, member.size, member.mtime) == ("top/" + "n" * 300, 8**11, 8**11)


def test_bzip2_blocks_splice_at_every_bit_offset(pool, monkeypatch):
    monkeypatch.setattr(bzip2, "PIECE_BYTES", 100)
    rng = random.Random(2)
    for size in range(0, 6000, 61):
        original, stream = rng.randbytes(size), bz2.BZ2Decompressor()
        assert stream.decompress(encode("tar.bz2", original, pool)) == original
        assert stream.eof


NAMES = st.text("abé文 -.\\\n", min_size=1, max_size=130).filter(lambda name: name.strip("."))
FILES = st.tuples(
    st.sampled_from(["100644", PROGRAM, LINK]),
    st.sampled_from(sorted(TEXTURES)),
    st.one_of(st.integers(0, 1025), near(PIECE_BYTES)),
)


@settings(max_examples=15)
@given(st.dictionaries(st.lists(NAMES, min_size=1, max_size=3).map(tuple), FILES, max_size=4))
@example({("caf\udce9",): ("100644", "noise", 2 * PIECE_BYTES + 1), ("z",): (LINK, "text", 200)})
def test_every_format_unpacks_to_gits_files(pool, tmp_path_factory, tree):
    repo, rng = Repo(tmp_path_factory.mktemp("tree") / "r.git"), random.Random(3)
    files = {
        "/".join(parts): (
            mode,
            "t" * (1 + size % 300) if mode == LINK else TEXTURES[kind](rng, size),
        )
        for parts, (mode, kind, size) in tree.items()
    }
    commit_id = repo.commit(files=files)
    tar = repo.output("archive", "--prefix=top/", commit_id)
    assert unpack(encode("tar.bz2", tar, pool)) == unpack(tar)
    for suffix in ("zip", "tar.gz"):
        assert unpack(encode(suffix, repo.output("archive", commit_id), pool)) == unpack(tar)


@pytest.mark.parametrize("suffix", ["zip", "tar.gz", "tar.bz2"])
def test_the_bytes_do_not_depend_on_the_number_of_threads(upstream, suffix):
    files = {f"f{n}": TEXTURES["text"](random.Random(n), n * 500_000) for n in (1, 2, 5)}
    tar = upstream.output("archive", upstream.commit(files=files))
    with contextlib.closing(Pool(1)) as one, contextlib.closing(Pool(7)) as seven:
        assert encode(suffix, tar, one) == encode(suffix, tar, seven)


class Generated(io.RawIOBase):
    """A tar of zero-filled files, which is never whole in memory."""

    def __init__(self, sizes):
        self._chunks = self._generate(sizes)
        self._rest = b""

    def _generate(self, sizes):
        zeros = memoryview(bytes(2**20))
        for number, size in enumerate(sizes):
            member = tarfile.TarInfo(str(number))
            member.size = size
            yield member.tobuf(tarfile.USTAR_FORMAT)
            padded = size + -size % 512
            yield from (zeros[: padded - start] for start in range(0, padded, len(zeros)))
        yield bytes(1024)

    def readable(self):
        return True

    def readinto(self, buffer):
        self._rest = self._rest or next(self._chunks, b"")
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def write_zip(path, sizes, pool):
    with path.open("wb") as file:
        file.writelines(encoded("zip", io.BufferedReader(Generated(sizes)), pool))


def test_zip64_past_65535_entries(pool, tmp_path):
    write_zip(tmp_path / "many.zip", [1] * 66_000, pool)
    with zipfile.ZipFile(tmp_path / "many.zip") as archive:
        assert len(archive.namelist()) == 66_001
    assert b"66001 files" in run(need("unzip"), "-Zt", tmp_path / "many.zip")
    run(need("unzip"), "-tq", tmp_path / "many.zip")


def bytes_unpacked_from_a_pipe(path):
    """There, bsdtar must rely on the local headers, and it checks the CRC as it goes."""
    script = f"cat {path.name} | {need('bsdtar')} -xOf - | wc -c"
    return int(run(need("bash"), "-o", "pipefail", "-c", script, cwd=path.parent))


def test_zip64_past_4_gib_in_bounded_memory(pool, tmp_path, monkeypatch):
    path = tmp_path / "huge.zip"
    tracemalloc.start()
    write_zip(path, [2**32 + 5, 3], pool)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * 2**20
    monkeypatch.setattr(zipfile, "zlib", zlib_ng)  # many times quicker than zlib
    monkeypatch.setattr(zipfile, "crc32", zlib_ng.crc32)
    with zipfile.ZipFile(path) as archive:
        _, huge, small = archive.infolist()
        assert (huge.file_size, small.file_size) == (2**32 + 5, 3)
        assert archive.read("top/1") == bytes(3)
        with archive.open(huge) as content:  # which checks the CRC at the end
            assert sum(map(len, iter(lambda: content.read(2**17), b""))) == 2**32 + 5
    descriptor = struct.pack("<4sIQQ", b"PK\7\10", huge.CRC, huge.compress_size, 2**32 + 5)
    assert path.read_bytes()[: small.header_offset].endswith(descriptor)
    if LONG:  # bsdtar takes 15 seconds. The next test gives it the same records around less data.
        assert bytes_unpacked_from_a_pipe(path) == 2**32 + 8


def test_a_zip64_member_can_be_read_from_a_pipe(pool, tmp_path, monkeypatch):
    size = 3 * PIECE_BYTES
    monkeypatch.setattr(zipformat, "_STREAMED_ZIP64_FROM", size)
    write_zip(tmp_path / "a.zip", [size, 3], pool)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        start = archive.getinfo("top/0").header_offset
    assert (tmp_path / "a.zip").read_bytes()[
        start + 18 : start + 26
    ] == b"\xff" * 8  # the sizes are zip64's
    assert bytes_unpacked_from_a_pipe(tmp_path / "a.zip") == size + 3


def test_zip64_for_members_that_start_past_4_gib(pool, tmp_path):
    with (tmp_path / "far.zip").open("wb") as file:
        pieces = deflated(raw_pieces_of(io.BufferedReader(Generated([7, 9]))), pool)
        offset = file.seek(2**32 + 1)  # a hole stands for the members before
        file.writelines(fast_zip.encode(TOP, pieces, offset))
    with zipfile.ZipFile(tmp_path / "far.zip") as archive:
        assert archive.infolist()[0].header_offset == 2**32 + 1
        assert archive.read("top/1") == bytes(9)
    run(need("unzip"), "-tq", tmp_path / "far.zip")


def test_a_damaged_tar_stream_is_an_error_never_a_crash_or_a_short_archive(odd):
    tar, rng = odd.output("archive", "--prefix=top/", "main", "docs", "d" * 120), random.Random(4)

    def read_all(data):
        reader = TarReader(io.BytesIO(data))
        return [(entry.name, bytes(reader.read(entry.size))) for entry in reader]

    end = len(tar.rstrip(b"\0"))
    for cut in rng.sample(range(end), 50):
        with pytest.raises(BadTarError):
            read_all(tar[:cut])
    for _ in range(3000):
        damaged = bytearray(tar)
        damaged[rng.randrange(end)] = rng.choice(b"\0\xff -x9")
        with contextlib.suppress(BadTarError):
            read_all(bytes(damaged))
