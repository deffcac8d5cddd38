"""Data folders and backups that earlier commits wrote open whole, and give the same archives."""

import hashlib
import json
import shutil
import tarfile
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from tests.releases import upstreams
from tests.releases.record import RECORDED
from tests.support.repos import Repo
from tests.support.site import Forge, text_of

_NAMES = sorted(file.name.removesuffix(".tar.xz") for file in RECORDED.glob("*.tar.xz"))
RECORDINGS = [name for name in _NAMES if not name.endswith("-exports")]

# Bookkeeping, and a search index that was derived from other tables. Every other value must stay.
_MAY_CHANGE = {"alembic_version", "sqlite_sequence", "procrastinate_applied", "pull_blocks"}


def columns_of(forge):
    if forge.database_url:
        query = "SELECT table_name, column_name FROM information_schema.columns"
        pairs = forge.sql(f"{query} WHERE table_schema = 'public'")
    else:
        query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
        pairs = forge.sql(f"{query} WHERE t.type = 'table'")
    tables = {table for table, _ in pairs} - _MAY_CHANGE
    return {table: ", ".join(f'"{c}"' for t, c in pairs if t == table) for table in tables}


def rows_of(forge, columns):
    return {
        table: Counter(map(repr, forge.sql(f"SELECT {names} FROM {table}")))
        for table, names in columns.items()
    }


def refs_of(data):
    for folder in data.glob("repos/*.git"):
        (folder / "refs").mkdir(exist_ok=True)  # a backup has no empty folders
    return {folder.name: Repo(folder).refs() for folder in data.glob("repos/*.git")}


@pytest.fixture(scope="module", params=RECORDINGS)
def old(request, tmp_path_factory):
    """Opened by today's forge. `before` and `after` are its rows and refs around that moment."""
    folder = tmp_path_factory.mktemp(request.param)
    with tarfile.open(RECORDED / f"{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    with ExitStack() as stack:
        forge = written = Forge(folder / "data")
        if (folder / "dump.sql").exists():
            forge.database_url = stack.enter_context(
                request.getfixturevalue("postgresql").database()
            )
            with psycopg.connect(forge.database_url) as connection:
                connection.execute((folder / "dump.sql").read_text())
        if (folder / "backup").exists():
            written = Forge(shutil.copytree(folder / "backup/data", folder / "copy"))
        columns = columns_of(written)
        before = rows_of(written, columns), refs_of(written.data)
        if (folder / "backup").exists():
            forge.run("restore", folder / "backup")
        listed = forge.mirrors()
        yield SimpleNamespace(
            **json.loads((folder / "facts.json").read_text()),
            forge=forge,
            folder=folder,
            listed=listed,
            before=before,
            after=(rows_of(forge, columns), refs_of(forge.data)),
            server=stack.enter_context(forge.serve()),
        )


def archives_from(old):
    answers = {url: old.server.fetch(url, auth=("", old.tokens["one"])) for url in old.archives}
    return {url: hashlib.sha256(answer.content).hexdigest() for url, answer in answers.items()}


def includes(new, earlier):
    if isinstance(earlier, dict):
        return all(key in new and includes(new[key], value) for key, value in earlier.items())
    return new == earlier


def test_every_row_and_ref_is_kept(old):
    rows, refs = old.before
    assert [table for table in rows if not rows[table]] == [], "an empty table proves nothing"
    assert sum(ref.startswith("refs/kept/") for each in refs.values() for ref in each) >= 2
    assert old.after == old.before


def test_the_list_says_what_it_said(old):
    assert old.listed.keys() == old.mirrors.keys()
    for name, earlier in old.mirrors.items():
        assert old.listed[name]["state"] in ("ok", "overdue")  # which depends on the date
        assert includes(old.listed[name] | {"state": "ok"}, earlier), old.listed[name]


def test_archives_have_the_same_bytes_with_and_without_the_cache(old):
    query = "SELECT key, first_sha256, sha256, size FROM checksums"
    recorded = set(old.forge.sql(query))
    assert archives_from(old) == old.archives
    old.forge.delete_cache()
    assert archives_from(old) == old.archives
    assert set(old.forge.sql(query)) == recorded
    assert old.server.log.read_text() == ""


def test_tokens_open_what_they_opened(old):
    def visible(**options):
        projects = old.server.fetch("/api/v4/projects", **options).json()
        return sorted(project["name"] for project in projects)

    assert visible() == ["lib"]
    assert visible(auth=("", old.tokens["one"])) == ["lib", "secret"]
    assert visible(auth=("", old.tokens["all"])) == ["declared", "lib", "secret"]


def test_pages_show_the_history_and_the_pull_requests(old):
    assert old.server.names("/acme/lib/-/branches/deleted") == ["deleted"]
    assert old.server.names("/acme/lib/-/branches/all?search=ÜNÏ") == ["feature/ünï"]
    if old.has_pulls:
        for query in ("用法", "label:docs"):
            titles = old.server.page("/acme/lib/pulls", params={"q": query}).select(".title")
            assert [title.text for title in titles] == ["Describe the usage 用法"]
        said = map(text_of, old.server.page("/acme/lib/pull/1").select(".document"))
        assert list(said) == ["As promised", "Thank you", "Nearly", "Say more"]


def test_doctor_passes_and_life_goes_on(old):
    """It changes the folder, so it is the last test."""
    forge, folder = old.forge, old.folder / "upstreams"
    forge.run("doctor")
    with upstreams.serving(folder) as hosts:
        lib, secret = Repo(folder / "lib.git"), Repo(folder / "secret.git")
        tips = {"acme/lib": lib.commit(), "acme/secret": secret.commit()}
        tips["acme/declared"] = tips["acme/secret"]
        hosts.api.pulls[1].comment("Years later")
        if not old.has_pulls:
            forge.run("edit", "acme/lib", "--pulls", "--api-url", upstreams.API, **hosts.env)
        forge.run("sync", **hosts.env)
        forge.run("add", upstreams.LIB, "--name", "new", **hosts.env)
    assert {name: forge.served_refs(name)["refs/heads/main"] for name in tips} == tips
    assert "refs/heads/ignored" not in forge.served_refs("acme/lib")
    assert "Years later" in old.server.fetch("/acme/lib/pull/1").text
    # The id of the mirror that was removed is not given again.
    assert forge.mirrors()["new"]["id"] == len(old.mirrors) + 2
    assert archives_from(old) == old.archives
    forge.run("doctor")
