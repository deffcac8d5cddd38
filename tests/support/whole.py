"""A project with two levels of submodules and with Git LFS files, on an `lfs_host`.

team/app
  lib                team/lib, by a relative address
    deps/base        vendor/base, by a relative address, at a commit behind its tip
  third party/codec  vendor/codec, by its full address, at a commit on no branch
    base             vendor/base again, by its full address
  tools              team/tools, by an scp-style address
    base             vendor/base again, by an ssh:// address with a port
"""

import stat
from typing import NamedTuple

from tests.support.lfs_host import TRACK_BIN
from tests.support.repos import LFS_POINTER, LINK, PROGRAM, SUBMODULE, Repo, raw

NAMES = ("team/app", "team/lib", "team/tools", "vendor/base", "vendor/codec")

_MODES = {"file": "100644", "program": PROGRAM, "link": LINK}


class Version(NamedTuple):
    id: str
    files: dict  # what a recursive clone has, in the form of `unpack.files_of`, without folders


class Whole(NamedTuple):
    url: str
    main: Version  # also the tag v1
    without_scp: Version  # the branch `no-scp`, which lacks `tools`


def gitmodules(urls):
    """For addresses by path."""
    return "".join(f'[submodule "{p}"]\n\tpath = {p}\n\turl = {url}\n' for p, url in urls.items())


def make_whole(host):
    older = _commit(host, "vendor/base", "older")
    newer = _commit(host, "vendor/base", "newer")
    lib = _commit(host, "team/lib", "lib", {"deps/base": ("../../vendor/base.git", older)})
    inside = {"base": ("ssh://git@127.0.0.1:2222/vendor/base.git", newer)}
    tools = _commit(host, "team/tools", "tools", inside)
    _commit(host, "vendor/codec", "released")
    inside = {"base": (f"{host.url}/vendor/base", newer)}
    codec = _commit(host, "vendor/codec", "unmerged", inside, branch="deleted")
    host.repo("vendor/codec").delete("refs/heads/deleted")
    host.repo("vendor/codec").git("config", "uploadpack.allowAnySHA1InWant", "true")
    inside = {
        "lib": ("../lib.git", lib),
        "third party/codec": (f"{host.url}/vendor/codec.git", codec),
    }
    without_scp = _commit(host, "team/app", "app", inside, branch="no-scp")
    inside["tools"] = ("git@127.0.0.1:team/tools.git", tools)
    main = _commit(host, "team/app", "app", inside)
    host.repo("team/app").git("tag", "-a", "-m", "The first version", "v1", main.id)
    return Whole(f"{host.url}/team/app.git", main, without_scp)


def make_gaps(host):
    """`team/holes`, of whose submodules one can be mirrored and 53 cannot. Gives its address."""
    held = Repo(host.root / "team/whole.git").commit()
    other_host = host.url.replace("127.0.0.1", "localhost")
    urls = {"whole": "../whole.git", "behind": "../whole.git", "gone": "../gone.git"}
    urls["<b>odd"] = "file:///nowhere"
    urls |= {f"vendor/m{n}": f"{other_host}/third-party/module-{n}.git" for n in range(50)}
    links = dict.fromkeys(urls, (SUBMODULE, "1" * 40)) | {"whole": (SUBMODULE, held)}
    repo = Repo(host.root / "team/holes.git")
    files = {".gitmodules": gitmodules(urls), "model.bin": LFS_POINTER}
    repo.set("refs/tags/v1", repo.commit(files=files | links))
    return f"{host.url}/team/holes.git"


def _commit(host, name, word, submodules=None, branch="main"):
    """`submodules` gives an address and a version for each path."""
    files = {
        ".gitattributes": ("file", raw(TRACK_BIN)),
        "README": ("file", raw(f"{word}\n")),
        "bin/run.sh": ("program", raw(f"#!/bin/sh\necho {word}\n")),
        "bin/说明": ("link", b"../README"),
    }
    if submodules:
        urls = {path: url for path, (url, _) in submodules.items()}
        files[".gitmodules"] = ("file", raw(gitmodules(urls)))
    changes = {path: (_MODES[kind], content) for path, (kind, content) in files.items()}
    for path, kind in (("data/model.bin", "file"), ("bin/tool.bin", "program")):
        files[path] = kind, raw(f"\0{word} {path}") * 1000
        changes[path] = _MODES[kind], host.add(name, files[path][1])
    for folder, (_, version) in (submodules or {}).items():
        changes[folder] = SUBMODULE, version.id
        files |= {f"{folder}/{path}": entry for path, entry in version.files.items()}
    return Version(host.repo(name).commit(branch, changes), files)


def without_folders(entries):
    return {path: entry for path, entry in entries.items() if entry[0] != "folder"}


def checked_out(folder):
    """A working tree in the form of `unpack.files_of`."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {str(path.relative_to(folder)): _entry(path) for path in paths}


def _entry(path):
    if path.is_symlink():
        return "link", raw(str(path.readlink()))
    if path.is_dir():
        return "folder", b""
    return "program" if path.stat().st_mode & stat.S_IXUSR else "file", path.read_bytes()
