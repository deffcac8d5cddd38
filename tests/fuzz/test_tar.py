"""The tar reader, with git as the writer and Python's tarfile as the judge."""

import io
import tarfile
import zipfile
from contextlib import closing

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forge.archives.fast import zip as fast_zip
from forge.archives.fast.pieces import Top, deflated, raw_pieces_of
from forge.archives.fast.pool import Pool
from forge.archives.tarstream import BadTarError, TarReader
from forge.base.text import to_bytes
from tests.fuzz.strategies import examples, joined
from tests.support.repos import LINK, PROGRAM, SUBMODULE, Repo

# Their sums fall on both sides of 100 and 155, the sizes of a header's fields.
NAMES = joined([*"a =\n文\udce9", "b" * 49, "c" * 96, "d" * 152, "12 path=x"], 3, 1)
CONTENTS = st.sampled_from([0, 1, 511, 512, 513, 1024]).map(lambda n: (b"\0ustar" * 200)[:n])
FILES = st.one_of(
    st.tuples(st.sampled_from(["100644", PROGRAM]), CONTENTS),
    st.tuples(st.just(LINK), NAMES),
    st.just((SUBMODULE, "1" * 40)),
)
TREES = st.dictionaries(st.lists(NAMES, min_size=1, max_size=3).map("/".join), FILES, max_size=8)


def ours(tar, piece_size=None):
    reader, found = TarReader(io.BytesIO(tar)), []
    for entry in reader:
        if piece_size:
            content = b"".join(reader.read_in_pieces(entry.size, piece_size))
        else:
            content = bytes(reader.read(entry.size))
        found.append((entry.name.rstrip(b"/"), *entry[1:], content))
    return found, reader.comment


def pythons(tar):
    with tarfile.open(fileobj=io.BytesIO(tar), encoding="utf-8") as archive:
        found = [
            (
                *(to_bytes(each.name), each.type, each.mode, each.mtime, each.size),
                to_bytes(each.linkname),
                archive.extractfile(each).read() if each.isreg() else b"",
            )
            for each in archive
        ]
        return found, archive.pax_headers["comment"].encode()


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return Repo(tmp_path_factory.mktemp("tar") / "up.git")


@pytest.fixture(scope="module")
def sample(repo):
    files = {
        "a": "one\n",
        "b" * 120: "two\n",
        "c" * 90 + "/" + "d" * 90: "",
        "e": (LINK, "f" * 120),
    }
    return repo.output("archive", "--prefix=top/", repo.commit(files=files, parents=[], at=8**11))


@pytest.fixture(scope="module")
def pool():
    with closing(Pool(1)) as threads:
        yield threads


def headers_in(tar):
    return [at for at in range(0, len(tar), 512) if tar[at + 257 : at + 262] == b"ustar"]


@examples(20)
@given(TREES, NAMES, st.sampled_from([1, 8**11 - 1, 8**11]), st.sampled_from([None, 100, 512]))
def test_what_git_writes_is_read_as_tarfile_reads_it(repo, tree, top, at, piece_size):
    tar = repo.output("archive", f"--prefix={top}/", repo.commit(files=tree, parents=[], at=at))
    assert ours(tar, piece_size) == pythons(tar)


@examples(75)
@given(st.integers(0, 9), st.integers(0, 511), st.integers(0, 255))
@example(2, 0, 0)  # not the end of the stream
def test_a_damaged_header_is_refused_or_changes_nothing(sample, header, offset, byte):
    at = (headers_in(sample) * 2)[header] + offset
    damaged = sample[:at] + bytes([byte]) + sample[at + 1 :]
    try:
        found = ours(damaged)
    except BadTarError:
        return
    assert found == pythons(sample)


def test_a_stream_cut_at_any_block_before_its_end_is_refused(sample):
    end = headers_in(sample)[-1] + 512
    for cut in (block + extra for block in range(0, end + 1, 512) for extra in (0, 1, 511)):
        for piece_size in (None, 100):
            with pytest.raises(BadTarError, match="ends early"):
                ours(sample[:cut], piece_size)


NUMBERS = joined(["-", "1", "7" * 6, "9" * 20, " ", "\0", "_", ".5"], 3).map(str.encode)
RECORDS = st.dictionaries(
    st.sampled_from([b"size", b"mtime", b"path", b"linkpath", b"comment"]),
    NUMBERS | st.just(b"n" * 70_000),
    max_size=2,
)
FIELDS = st.dictionaries(st.sampled_from([(100, 8), (124, 12), (136, 12), (156, 1)]), NUMBERS)


def forged(kind, fields, content=b""):
    """A member whose checksum is right, whatever its fields hold."""
    member = tarfile.TarInfo("forged")
    member.type, member.size = kind, len(content)
    header = bytearray(member.tobuf(tarfile.USTAR_FORMAT))
    for (start, size), value in fields.items():
        header[start : start + size] = value[:size].ljust(size, b"\0")
    header[148:156] = b" " * 8
    header[148:156] = b"%07o\0" % sum(header)
    return bytes(header) + content + bytes(-len(content) % 512)


@examples(60)
@given(st.sampled_from([b"x", b"g"]), RECORDS, FIELDS)
@example(b"x", {}, {(100, 8): b"-777777"})
@example(b"x", {b"size": b"9" * 20}, {})
@example(b"x", {b"path": b"n" * 70_000}, {})
def test_forged_fields_give_our_own_error_or_a_sound_zip(sample, pool, kind, records, fields):
    pax = b"".join(b"%06d %s=%s\n" % (len(k + v) + 9, k, v) for k, v in records.items())
    tar = forged(kind, {}, pax) + forged(b"0", fields, b"text") + sample
    try:
        packed = b"".join(
            fast_zip.encode(Top(b"top/", 0, ""), deflated(raw_pieces_of(io.BytesIO(tar)), pool))
        )
    except BadTarError:
        return
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        assert archive.testzip() is None
        assert len(archive.infolist()) == 1 + len(ours(tar)[0])
