"""Reads an archive into a form in which all four formats can be compared."""

import io
import stat
import tarfile
import zipfile

SUFFIXES = ("zip", "tar.gz", "tar.bz2", "tar")


def unpack(content):
    """Maps each path to ("file" | "program" | "link" | "folder", bytes)."""
    return dict(_zip_entries(content) if content.startswith(b"PK") else _tar_entries(content))


def files_of(content):
    """The same without the top folder, of which there must be exactly one."""
    entries = unpack(content)
    assert len({path.partition("/")[0] for path in entries}) == 1
    return {path.partition("/")[2]: entry for path, entry in entries.items() if "/" in path}


def top_folder(content):
    return next(iter(unpack(content))).partition("/")[0]


def files_from_git(repo, revision, *paths):
    return files_of(repo.output("archive", "--prefix=top/", revision, *paths))


def _tar_entries(content):
    # As a stream: such readers stop silently after one gzip member or bzip2 stream.
    with tarfile.open(fileobj=io.BytesIO(content), mode="r|*", encoding="utf-8") as tar:
        for member in tar:
            if member.isdir():
                yield member.name, ("folder", b"")
            elif member.issym():
                yield member.name, ("link", member.linkname.encode())
            else:
                kind = "program" if member.mode & 0o100 else "file"
                yield member.name, (kind, tar.extractfile(member).read())


def _zip_entries(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            name, mode = member.filename.rstrip("/"), member.external_attr >> 16
            if not member.flag_bits & 0x800:
                name = name.encode("cp437").decode("utf-8", "surrogateescape")
            kind = "link" if stat.S_ISLNK(mode) else "program" if mode & 0o100 else "file"
            yield name, ("folder" if member.is_dir() else kind, archive.read(member))
