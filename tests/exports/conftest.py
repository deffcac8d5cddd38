"""A site outside with a host to mirror, and one inside that gets only its exports."""

import gzip
import hashlib
import itertools
import json

import pytest

from forge.backup.exports.manifest import line_of
from forge.db.exports.kinds import key_of
from forge.records import exports
from tests.demand.conftest import running_host
from tests.support.site import Forge


@pytest.fixture
def host(tmp_path):
    with running_host(tmp_path / "host") as host:
        yield host


@pytest.fixture
def outside(tmp_path):
    return Forge(tmp_path / "outside")


@pytest.fixture
def inside(forge):
    return forge


@pytest.fixture
def export(outside, tmp_path):
    """Writes the folders week1, week2 and so on."""
    numbers = itertools.count(1)

    def export(*arguments, **env):
        outside.run("export", folder := tmp_path / f"week{next(numbers)}", *arguments, **env)
        return folder

    return export


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def files_of(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def all_bytes(folder):
    """With the rows unpacked."""
    contents = ((name, (folder / name).read_bytes()) for name in files_of(folder))
    return b"".join(gzip.decompress(c) if name.endswith(".gz") else c for name, c in contents)


def reseal(folder):
    """As someone would who has changed an export on purpose."""
    names = [name for name in files_of(folder) if name != "SHA256SUMS"]
    lines = (f"{sha256((folder / name).read_bytes())}  {name}\n" for name in names)
    (folder / "SHA256SUMS").write_text("".join(lines))


def rewrite(folder, change):
    """Lets `change` edit the list of items of the export's one mirror, and makes all else agree."""
    [path] = folder.glob("rows/*")
    lines = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    items = [exports.Item(each["kind"], each["row"], each.get("parts", {})) for each in lines]
    change(items)
    path.write_bytes(gzip.compress(b"".join(map(line_of, items))))
    manifest = json.loads((folder / "manifest.json").read_text())
    inventory = {key_of(item): exports.short_hash(line_of(item)) for item in items}
    manifest["mirrors"][0]["digest"] = exports.digest_of(inventory)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    reseal(folder)
