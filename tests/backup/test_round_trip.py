import hashlib
import json
import shutil
from contextlib import ExitStack, closing

import pytest
from alembic import command
from alembic.config import Config

from forge.base.resources import resource_dir
from forge.config.settings import Settings
from forge.db.admin.copy import TABLES
from forge.db.sqlite import SqliteDatabase
from forge.store.folder import open_store
from tests.support.github_api import GitHubApi
from tests.support.reference_pulls import add_reference_pulls
from tests.support.release_hosts import GitHubReleases
from tests.support.repos import Repo
from tests.support.rest import Reply
from tests.support.site import Forge
from tests.support.tools import need, run

SUBSTITUTED = {".gitattributes": "V export-subst\n", "V": "$Format:%D$\n"}
OWN_FILES = {"keys/api token": "secret\n", "secrets/hook": "hush\n", "a\\b\nc\udce9": "odd"}
OWN_FILES["forge.toml"] = '[credentials.api]\ntoken_file = "keys/api token"\n'


def rows(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store, store.db.reading() as db:
        found = {table.name: [r._asdict() for r in db.execute(table.select())] for table in TABLES}
    for mirror in found["mirrors"]:
        del mirror["api_credential"]  # a path, which is made relative
    return {name: sorted(map(repr, table)) for name, table in found.items()}


def open_to_others(folder):
    return {path.name for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077}


def downloads(forge, token, *paths):
    with forge.serve() as server:
        answers = [server.fetch(f"/up/{path}", auth=("", token)) for path in paths]
    return [hashlib.sha256(answer.content).hexdigest() for answer in answers]


@pytest.mark.parametrize("engines", ["sqlite sqlite", "sqlite postgresql", "postgresql sqlite"])
def test_a_site_comes_back_whole_without_its_upstream(request, tmp_path, upstream, backup, engines):
    stack = ExitStack()
    request.addfinalizer(stack.close)
    old, new = (
        Forge(tmp_path / name)
        if engine == "sqlite"
        else Forge(tmp_path / name, stack.enter_context(request.getfixturevalue(engine).database()))
        for name, engine in zip(("old", "new"), engines.split(), strict=True)
    )
    old.run("list")
    for name, content in OWN_FILES.items():
        (old.data / name).parent.mkdir(parents=True, exist_ok=True)
        (old.data / name).write_text(content)
    upstream.set("refs/tags/v1", upstream.commit("release", SUBSTITUTED))
    lost = upstream.commit("topic")
    with GitHubApi(upstream) as api:
        add_reference_pulls(api)
        api.before = lambda asked: asked.path.endswith("/status") and Reply({}, 403)
        key = ("--api-token-file", old.data / "keys/api token")
        old.run("add", upstream, "--private", *api.options, *key)
        token = old.run("token", "create", "ci", "--mirror", "up").strip()
        paths = ("archive/v1.tar.gz", f"archive/{lost}.zip", "pull/6222.diff")
        first_served = downloads(old, token, *paths)
        upstream.rewrite("topic")
        upstream.commit("release")  # so that v1's archive can no longer be rebuilt
        old.run("sync")
    (old.data / "secrets/1").write_text('{"username": "u", "password": "p"}')
    with GitHubReleases() as host:
        host.release("v1", {"held": b"an asset", "failing": b"another"})
        host.files.popitem()
        options = "--name", host.project, "--alias", "alias", "--assets", "*"
        old.run("add", upstream, *options, *host.options)
        pinned = f"{host.url}/{host.project}/raw/main/f", hashlib.sha256(b"1\n").hexdigest()
        old.run("pin", *pinned)
    old.sql("INSERT INTO other_places VALUES (2, 'example.org/renamed')")
    old.sql("INSERT INTO forgotten_commits VALUES (2, ?)", "a" * 40)
    old.sql("INSERT INTO bitmap_states (mirror_id) VALUES (2)")
    old.sql("INSERT INTO archive_parts VALUES (2, 'key', ?)", "b" * 40)
    old.sql("INSERT INTO submodule_states (mirror_id) VALUES (2)")
    old.sql("INSERT INTO submodule_mirrors VALUES (1, 2, true, false)")
    old.sql("INSERT INTO submodule_layouts VALUES (2, 'key', ?1, ?1, true)", b"\xff" * 40)
    old.sql(
        "INSERT INTO submodule_links"
        " VALUES (2, 'key', '[1]', ?1, ?1, ?1, ?1, '', '', '', '', '', NULL, NULL, true, 0, 1, 0)",
        b"\xff" * 20,
    )
    old.sql("INSERT INTO lfs_pointers VALUES (2, ?, ?, 5)", "c" * 40, "d" * 64)
    old.sql("INSERT INTO lfs_tips VALUES (2, ?)", "e" * 40)
    old.sql("INSERT INTO lfs_states (mirror_id) VALUES (2)")
    old.sql("INSERT INTO lfs_fetches (mirror_id, oid, size, failures) VALUES (2, 'd', 5, 0)")
    old.sql("INSERT INTO lfs_jobs (mirror_id, part) VALUES (2, 'ahead')")
    old.sql(
        "INSERT INTO owners (key, url, api, include, exclude, inherited, forks, archived,"
        " is_declared, failures) VALUES ('127.0.0.1/o', 'http://127.0.0.1/o', 'gitea', '[]', '[]',"
        " '{}', false, true, false, 0)"
    )
    old.sql(
        "INSERT INTO owner_repositories VALUES ('127.0.0.1/o', 7, 'o/r', true, false, 2, 1, '')"
    )
    old.sql(
        "INSERT INTO misses VALUES ('k', '/a', 'no_mirror', 'a', NULL, 'a', 'a', NULL, 1, 2, ?)",
        2**40,
    )
    old.sql("INSERT INTO receipts VALUES (2, 'id', 'up', 'digest', 1, ?, false)", b"")
    old.sql("INSERT INTO invitations VALUES (2, '127.0.0.1/o/sub')")
    old.sql(
        "INSERT INTO demands (key, mirror_id, want, lane, subject, sources, origin, has_answer,"
        " runs, met_silence) VALUES ('k', 2, 'ref', 'refs', ?, '[]', 'o', true, 1, false)",
        b"v2",
    )
    old.run("add", upstream, "--name", "removed")
    old.run("remove", "removed")
    before, refs = rows(old), old.repository("up").refs()
    assert [name for name in before if not before[name]] == [], "an empty table proves nothing"

    assert old.run("backup", backup) == ""  # cron stays silent
    assert not open_to_others(backup)
    run(need("sha256sum"), "--check", "--strict", "SHA256SUMS", cwd=backup)
    assert not {"cache", "locks", "database-id"} & {p.name for p in backup.glob("data/*")}
    for folder in (old.data, upstream.path):
        shutil.rmtree(folder)
    for folder in backup.glob("data/repos/*/refs"):  # as tools do that store only files
        folder.rmdir()

    assert "Restored 2 mirrors" in new.run("restore", backup)
    assert open_to_others(new.data) <= {"database-id"}
    assert (new.data / "forge.db").exists() != bool(new.database_url)
    assert (rows(new), new.repository("up").refs()) == (before, refs)
    assert {f"refs/kept/{lost}", "refs/pull/6222/head"} <= refs.keys()
    assert {name: (new.data / name).read_text() for name in OWN_FILES} == OWN_FILES
    assert json.loads((new.data / "secrets/1").read_text())["password"] == "p"
    assert new.sql("SELECT api_credential FROM mirrors WHERE id = 1") == [
        ("token_file:keys/api token",)
    ]
    assert downloads(new, token, *paths) == first_served
    assert "gives its bytes." in new.run("pin", "--check", *pinned)
    with new.serve() as server:
        assert server.fetch("/alias/releases/download/v1/held").content == b"an asset"
    new.run("doctor")
    (other := Repo(tmp_path / "other.git")).commit()
    new.run("add", other)
    assert new.mirrors()["other"]["id"] == 4  # an id is never given twice


def test_the_backups_settings_choose_the_database_unless_overruled(
    tmp_path, upstream, backup, restored, postgresql, database_url
):
    old = Forge(tmp_path / "old")
    old.configure(f'port = 1\ndatabase_url = "{database_url}"\n')
    old.run("add", upstream)
    old.run("backup", backup)
    assert "is not empty" in restored.fail("restore", backup)
    assert list(old.mirrors()) == ["up"]

    restored.run("restore", backup, "--sqlite")
    assert restored.served_refs("up") == upstream.branches_and_tags()
    assert list(restored.mirrors()) == ["up"]
    assert (restored.data / "forge.toml").read_text().startswith("port = 1\n# database_url")

    name = database_url.rpartition("/")[2]
    postgresql.administer(f"DROP DATABASE {name} WITH (FORCE)")
    postgresql.administer(f"CREATE DATABASE {name} OWNER forge")
    Forge(tmp_path / "again").run("restore", backup)
    assert Forge(tmp_path / "again", database_url).served_refs("up") == restored.served_refs("up")


def test_a_backup_in_format_1_with_an_older_schema_is_migrated(backup, restored):
    """Written here from the manual, so that no change to the writer can hide one to the reader."""
    (backup / "data").mkdir(parents=True)
    config = Config()
    config.set_main_option("script_location", str(resource_dir("migrations")))
    with closing(SqliteDatabase(backup / "data/forge.db")) as database, database.writing() as db:
        config.attributes["connection"] = db
        command.upgrade(config, "0001")
        db.exec_driver_sql("INSERT INTO tokens VALUES (1, 'of-old', 'digest', 1, 0)")
    sums = run(need("sha256sum"), "data/forge.db", cwd=backup)
    (backup / "SHA256SUMS").write_bytes(sums)
    manifest = {"forge_backup": 1, "written_by": "0.1", "started_at": "2026-01-01T00:00:00Z"}
    manifest |= {"mirrors": 0, "size": 1, "sha256sums": hashlib.sha256(sums).hexdigest()}
    (backup / "manifest.json").write_text(json.dumps(manifest))
    restored.run("restore", backup)
    assert restored.sql("SELECT count(*) FROM pulls") == [(0,)]
    assert "of-old" in restored.run("token", "list")
    run(need("sha256sum"), "--check", "SHA256SUMS", cwd=backup)
