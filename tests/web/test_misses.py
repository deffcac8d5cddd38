"""What a real server records as missed, and what `forge misses` makes of it."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forge.config.settings import Settings
from forge.db.engine import UnavailableError
from forge.records.misses import Miss, Reason
from forge.server.misses import Recorder
from forge.store.folder import open_store
from forge.store.misses import MAX_WAITING, Notes, Tally
from forge.web.misses.targets import MAX_ADDRESS_CHARS, clean_address, repository_of
from tests.support.hosts import http_host
from tests.support.repos import linking
from tests.support.site import Forge

CLONE = "info/refs?service=git-upload-pack"
ZEROS = "0" * 64


def recorded(forge, field="reason"):
    return {each["address"]: each[field] for each in json.loads(forge.run("misses", "--json"))}


def ask(forge, *addresses):
    with forge.serve() as server:
        for address in addresses:
            server.get(address)


def miss(address, mirror_id=None):
    now = int(time.time())
    return Miss(address, Reason.NO_REF, "up", mirror_id, 1, now, now)


@contextmanager
def recorder(forge):
    with open_store(Settings(forge.data, forge.database_url)) as store:
        yield store, (notes := Notes()), Recorder(store, notes)


def test_each_miss_has_its_reason_and_noise_is_left_out(forge, upstream):
    upstream.set("refs/tags/v1", upstream.commit())
    forge.run("add", upstream, "--name", "o/r")
    expected = {
        "/o/gone/archive/v1.zip": "no_mirror",
        "/example.org/o/gone/pkg?go-get=1": "no_mirror",
        "/api/v4/projects/o%2Fgone": "no_mirror",
        "/o/r/archive/v2.zip": "no_ref",
        "/o/r/commit/abcdef12.patch": "no_ref",
        "/api/v3/repos/o/r/commits/v2": "no_ref",
        "/api/v3/repos/o/r/contents/f?ref=v2": "no_ref",
        "/api/v4/projects/o%2Fr/repository/files/f?ref=v2": "no_ref",
        "/api/v4/projects/o%2Fr/repository/files/g?ref=v1": "no_path",
        "/api/v3/repos/o/r/contents/g": "no_path",
        "/o/r/raw/v1/g": "no_path",
        "/o/r/blob/v1/g?raw=true": "no_path",
        "/o/r/pull/1.diff": "pulls_off",
        "/o/r/releases/download/v1/a.zip": "releases_off",
        "/api/v3/repos/o/r/releases/latest": "releases_off",
        f"/o/r/info/lfs/objects/{ZEROS}": "lfs_off",
        f"/o/r/archive/v1.zip?sha256={ZEROS}": "other_checksum",
    }
    noise = ["/apple-touch-icon.png", "/wp-login.php", "/.git/config", f"/.git/{CLONE}", "/o/gone"]
    noise += ["/o/gone/commit/abcdef12", "/o/r/-/tree/v2", "/old/archive/site.zip", "/api/v1/pods"]
    with forge.serve() as server:
        for address in [*expected, *noise]:
            assert server.get(address).status_code in (404, 422), address
        server.get("/o/r/archive/v3.zip", headers={"User-Agent": "Mozilla/5.0 (Examplebot/2)"})
        server.get("/o/gone/info/refs?service=git-receive-pack")
    assert recorded(forge) == expected

    forge.run("edit", "o/r", "--lfs")
    forge.run("add", upstream, "--name", "o/gone")
    upstream.set("refs/tags/v2", upstream.commit())
    forge.run("sync")
    with forge.serve() as server:
        server.fetch("/o/r/archive/v1.zip")
        batch = {"operation": "download", "objects": [{"oid": ZEROS, "size": 1}]}
        assert server.post("/o/r/info/lfs/objects/batch", json=batch).status_code == 200
    left = recorded(forge)
    assert left[f"/o/r/info/lfs/objects/{ZEROS}"] == "no_lfs_object"
    assert "/o/gone/archive/v1.zip" not in left


def test_a_missing_submodule_and_a_missing_first_sync_are_told_apart(forge, upstream):
    upstream.commit(files=linking(lib=("../absent.git", "1" * 40)))
    for name in ("o/r", "o/new"):
        forge.run("add", upstream, "--name", name)
    forge.sql("UPDATE mirrors SET last_success_at = NULL WHERE name = 'o/new'")
    ask(forge, "/o/r/archive/main.zip?submodules=1", f"/o/new/{CLONE}")
    assert recorded(forge) == {
        "/o/r/archive/main.zip?submodules=1": "no_submodule",
        "/o/new/info/refs": "not_fetched",
    }


def test_workers_and_restarts_add_up_and_a_repository_reads_as_one(forge, upstream):
    forge.run("add", upstream)
    with forge.serve("--workers", "2") as server:
        for number in range(40):
            server.get(f"/o/r/archive/v{number % 20}.zip", headers={"Connection": "close"})
    ask(forge, "/o/r/archive/v0.zip", "/up/raw/main/%1B[2J%0A")
    lines = forge.run("misses").splitlines()
    assert re.fullmatch("41 +no mirror .* o/r", lines[1])
    assert lines[2] == "  /o/r/archive/v0.zip and 19 other addresses"
    assert lines[4:] == ["  /up/raw/main/%1B%5B2J%0A"]
    forge.run("misses", "--clear")
    nothing = "Nothing has been missed. A server records its misses once a minute.\n"
    assert forge.run("misses") == nothing


def test_a_private_mirror_and_tokens_leave_no_trace(forge, upstream):
    forge.run("add", upstream, "--name", "corp/hidden", "--private")
    token = forge.run("token", "create", "ci", "--all").strip()
    with forge.serve() as server:
        url = server.url.replace("://", f"://ci:{token}@")
        subprocess.run(["git", "ls-remote", f"{url}/corp/hidden"], check=True)
        server.fetch(f"/corp/absent/{CLONE}", 401)
        server.fetch(f"/corp/hidden/archive/v9.zip?private_token={token}&key={token}", 404)
    assert recorded(forge) == {
        "/corp/absent/info/refs": "no_mirror",
        "/corp/hidden/archive/v9.zip": "no_ref",
    }
    assert len(forge.sql("SELECT * FROM misses")) == 2
    forge.run("remove", "corp/hidden")
    assert list(recorded(forge)) == ["/corp/absent/info/refs"]
    assert forge.files_holding("corp/hidden") == forge.files_holding(token) == []


def test_a_destroyed_commits_id_goes_and_stays_away(forge, upstream):
    leak = upstream.commit("leak")
    forge.run("add", upstream)
    addresses = [f"/up/raw/{leak}/g", f"/up/raw/{leak[:8].upper()}/g", f"/o/r/archive/{leak}.zip"]
    ask(forge, *addresses, "/up/raw/main/g")
    assert len(recorded(forge)) == 4
    upstream.delete("refs/heads/leak")
    forge.run("sync")
    forge.run("forget", "up", leak)
    assert list(recorded(forge)) == ["/up/raw/main/g"]
    ask(forge, *addresses)
    assert list(recorded(forge)) == ["/up/raw/main/g"]


def test_the_list_of_missing_repositories_is_read_by_add(forge, upstream, tmp_path):
    """Another forge stands for the host."""
    host = Forge(tmp_path / "host")
    for name in ("o/r", "g/sub/r"):
        host.run("add", upstream, "--name", name)
    forge.run("add", upstream)
    with host.serve() as there:
        name = there.url.removeprefix("http://")
        ask(forge, f"/o/r.git/{CLONE}", "/O/r/zip/v1", f"/{name}/g/sub/r/-/archive/v1/r.zip")
        assert [line[0] for line in forge.run("misses", "--to-add").splitlines()] == ["#", "#"]
        forge.sql("DELETE FROM misses WHERE address = '/O/r/zip/v1'")
        (listed := tmp_path / "list").write_text(
            forge.run("misses", "--to-add", "--host", there.url)
        )
        forge.run("add", "--from", listed)
    assert (set(forge.mirrors()), recorded(forge)) == ({"up", "o/r", "g/sub/r"}, {})
    assert "holds a login" in forge.fail("misses", "--to-add", "--host", "u:p@example.org")


def test_a_missing_repository_is_added_beside_its_namesake(forge, upstream, tmp_path):
    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git")
        other = host.url.replace("127.0.0.1", "localhost")
        ask(forge, clone := f"/{other.removeprefix('http://')}/up.git/{CLONE}")
        (listed := tmp_path / "list").write_text(forge.run("misses", "--to-add", "--host", other))
        forge.run("add", "--from", listed)
        assert (set(forge.mirrors()), recorded(forge)) == ({"up", "localhost/up"}, {})
        with forge.serve() as server:
            server.fetch(clone)

        listed.write_text(f"{other}/up\n{host.url}/up\n")
        empty = Forge(tmp_path / "empty")
        empty.run("add", "--from", listed)
        assert set(empty.mirrors()) == {"up", "127.0.0.1/up"}


def test_each_repository_is_listed_once(forge, upstream):
    forge.run("add", upstream)
    hosted = "/codeload.github.com/o/r/zip/v1", "/api.github.com/repos/o/r", "/o/r/tarball"
    ask(forge, *hosted, "/gitlab.com/api/v4/projects/7/repository/archive")
    assert forge.run("misses", "--to-add", "--host", "github.com").splitlines()[0::2] == [
        "https://github.com/o/r"
    ]
    assert "\n# gitlab.com/-/project/7: " in forge.run("misses", "--to-add")


@pytest.mark.parametrize(
    ("address", "repository"),
    [
        ("/raw.githubusercontent.com/o/r/main/f", "github.com/o/r"),
        ("/www.github.com/o/r/releases/download/v1/a", "github.com/o/r"),
        ("/github.com:o/r.git/info/refs", "github.com/o/r"),
        ("/git@example.org:22/o/r.git/info/lfs/objects/batch", "example.org/o/r"),
        ("/example.org:8443/g/s/r/-/raw/main/f", "example.org:8443/g/s/r"),
        ("/gitlab.com/api/v4/projects/g%2Fs%2Fr/releases", "gitlab.com/g/s/r"),
        ("/api/v3/repos/o/r", "o/r"),
        ("/example.org/o/../r/info/refs", None),
        ("/--upload-pack=x/r/info/refs", None),
        ("/o/r%0A/etc/info/refs", None),
        ("/o/r%1B/archive/v1.zip", None),
    ],
)
def test_an_address_names_its_repository(address, repository):
    assert repository_of(address) == repository


@pytest.mark.parametrize(
    "address",
    [
        "/u:SECRET@example.org/o/r/info/refs",
        "/SECRET@example.org/o/r/info/refs",
        "/https://SECRET@example.org/o/r/info/refs",
        "/o/r/archive/v1.zip&private_token=SECRET",
        "/o/r/archive/v1.zip%3Ftoken%3DSECRET",
        "/o/r/raw/v1/f?token=SECRET&X-Amz-Signature=SECRET&ref=v1?job_token=SECRET",
    ],
)
def test_an_address_keeps_no_secret(address):
    path, _, query = address.partition("?")
    cleaned = clean_address(path, query.encode())
    assert "/o/r/" in cleaned
    assert "SECRET" not in cleaned


@given(st.text("/:@%.-[]0aF\n\x1bé"), st.sampled_from(["/info/refs", "/zip/" + "v" * 999]))
def test_any_address_is_stored_as_short_plain_text(start, end):
    address = clean_address(f"/{start}{end}", b"ref=\xff\n")
    assert re.fullmatch(f"[!-~]{{1,{MAX_ADDRESS_CHARS}}}", address)
    assert (repository_of(address) or "").isprintable()


def test_a_flood_in_memory_spares_what_is_missed_often():
    tally = Tally()
    tally.add([miss("/often")] * 2 + [miss(f"/{n}") for n in range(3 * MAX_WAITING)])
    taken = {each.address: each.requests for each in tally.take()}
    assert (taken["/often"], len(taken) <= MAX_WAITING) == (2, True)


def test_an_outage_loses_nothing_and_an_idle_server_writes_nothing(forge, upstream, monkeypatch):
    def fail():
        raise UnavailableError("away")

    forge.run("add", upstream)
    with recorder(forge) as (store, notes, recording):
        notes.missed.add([miss("/up/zip/v1", 1), miss("/removed/zip/v1", 2)])
        for step in (recording.screen, recording.write):
            with monkeypatch.context() as patch:
                patch.setattr(store.db, "reading", fail)
                with pytest.raises(UnavailableError):
                    step()
            step()
        monkeypatch.setattr(store.db, "writing", fail)
        recording.write()
    assert recorded(forge, "requests") == {"/up/zip/v1": 1}


def test_a_batch_that_is_cut_off_is_not_counted_twice(forge, upstream, monkeypatch):
    forge.run("add", upstream)
    with recorder(forge) as (_, notes, writer):
        notes.missed.add([miss("/up/archive/v9.zip", 1)])
        writer.screen()
        with monkeypatch.context() as patch:
            patch.setattr("forge.db.misses.erase_served", Mock(side_effect=UnavailableError("cut")))
            writer.attempt(writer.write)
        assert recorded(forge) == {}
        writer.write()
    assert recorded(forge, "requests") == {"/up/archive/v9.zip": 1}


def test_a_miss_goes_once_its_address_is_served(forge, upstream):
    forge.run("add", upstream)
    ask(forge, "/up/archive/v1.zip", "/up/archive/v2.zip")
    upstream.set("refs/tags/v1", upstream.commit())
    forge.run("sync")
    with forge.serve() as server:
        server.fetch("/up/archive/v1.zip")
    assert list(recorded(forge)) == ["/up/archive/v2.zip"]
