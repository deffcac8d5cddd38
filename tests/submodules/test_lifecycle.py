"""A submodule's commit through expiry, `forge forget`, removal, a backup and kills."""

import random
import subprocess
import time
from types import SimpleNamespace

import pytest

from tests.support import effort
from tests.support.site import Forge
from tests.support.submodules import cures, expire_kept_tips, loose_commit, point, reasons
from tests.support.whole import NAMES, make_whole


@pytest.fixture
def family(forge, host):
    """The branch `topic` of o/app points to a commit of o/lib that is on no branch."""
    app, lib = host.repo("o/app"), host.repo("o/lib")
    on_main = lib.commit()
    point(app, {"lib": ("../lib", on_main)})
    loose = loose_commit(lib)
    tip = point(app, {"lib": ("../lib", loose)}, "topic")
    forge.run("add", f"{host.url}/o/app", "--submodules")
    return SimpleNamespace(app=app, lib=lib, on_main=on_main, loose=loose, tip=tip)


def survives_expiry(forge, commit):
    expire_kept_tips(forge, "o/lib")
    return forge.repository("o/lib").has(commit)


def test_it_stays_as_long_as_the_parents_commit(forge, family):
    assert survives_expiry(forge, family.loose)
    point(family.app, {"lib": ("../lib", family.on_main)}, "topic")
    forge.run("sync")
    assert survives_expiry(forge, family.loose)  # for an ancestor
    family.app.delete("refs/heads/topic")
    forge.run("sync")
    assert survives_expiry(forge, family.loose)  # for a kept tip's ancestor
    expire_kept_tips(forge, "o/app")
    assert not survives_expiry(forge, family.loose)


def test_it_stays_for_any_commit_that_had_the_same_submodules(forge, family):
    family.app.delete("refs/heads/topic")
    point(family.app, {"lib": ("../lib", family.loose)})
    forge.run("sync")
    point(family.app, {"lib": ("../lib", family.on_main)})
    forge.run("sync")
    forge.run("forget", "o/app", family.tip)
    assert survives_expiry(forge, family.loose)
    stored = b"".join(
        bytes(ids) for (ids,) in forge.sql("SELECT commit_ids FROM submodule_layouts")
    )
    assert bytes.fromhex(family.tip) not in stored


def test_it_stays_when_the_submodules_branch_is_rewritten(forge, host):
    lib = host.repo("o/lib")
    point(host.repo("o/app"), {"lib": ("../lib", needed := lib.commit())})
    later = lib.commit()
    forge.run("add", f"{host.url}/o/app", "--submodules")
    lib.set("refs/heads/main", lib.commit("new", parents=[]))
    forge.run("sync")
    assert survives_expiry(forge, needed)
    assert not forge.repository("o/lib").has(later)


@pytest.mark.parametrize("command", [("remove", "o/app"), ("edit", "o/app", "--no-submodules")])
def test_a_parent_that_goes_lets_go_but_the_mirror_stays(forge, family, command):
    forge.run(*command)
    assert not survives_expiry(forge, family.loose)
    assert "added for a submodule, which no mirror needs now" in forge.run("list")


def test_what_expired_while_the_option_was_off_is_fetched_again(forge, family):
    forge.run("edit", "o/app", "--no-submodules")
    assert not survives_expiry(forge, family.loose)
    forge.run("edit", "o/app", "--submodules")
    forge.run("sync")
    assert survives_expiry(forge, family.loose)


def test_a_forgotten_commit_never_returns_even_behind_another(forge, family):
    forge.run("forget", "o/lib", family.loose)
    assert reasons(forge, "o/app") == {"lib": "forgotten"}
    child = family.lib.commit("child", parents=[family.loose])
    family.lib.delete("refs/heads/child")
    point(family.app, {"lib": ("../lib", child)}, "other")
    forge.run("sync", "o/app")
    assert reasons(forge, "o/app") == {"lib": "forgotten"}
    assert cures(forge, "o/app") == {"lib": ""}
    assert not any(map(forge.repository("o/lib").has, (family.loose, child)))
    assert forge.sql("SELECT due_at FROM submodule_states") == [(None,)]


def test_a_removed_mirror_returns_only_when_the_operator_adds_it(forge, family, host):
    assert "o/app needs it as a submodule" in forge.run("remove", "o/lib")
    point(family.app, {"moved": ("git@127.0.0.1:o/lib.git", family.lib.commit())})
    forge.run("sync", "o/app")
    assert reasons(forge, "o/app") == {"lib": "removed", "moved": "removed"}
    assert cures(forge, "o/app")["lib"] == f"forge add {host.url}/o/lib"
    forge.run("add", f"{host.url}/o/lib")
    assert not reasons(forge, "o/app")
    assert forge.repository("o/lib").has(family.loose)


def test_a_restored_site_knows_what_is_needed(forge, family, host, tmp_path):
    forge.run("backup", tmp_path / "backup")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    assert restored.mirrors()["o/lib"]["submodule_of"] == ["o/app"]
    assert survives_expiry(restored, family.loose)
    restored.run("doctor")


def test_a_run_that_is_killed_at_any_moment_is_finished_by_the_next(forge, host):
    rng, whole = random.Random(effort.seed(15)), make_whole(host)
    on_no_branch = host.repo("team/app").git("rev-parse", "main:third party/codec")
    for _ in range(effort.scaled(1, 10)):
        forge.run("add", whole.url)
        forge.run("edit", "team/app", "--submodules")
        for _ in range(4):
            asked = len(host.logins) + rng.randint(4, 12)
            with forge.spawn("sync", "team/app", stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and len(host.logins) < asked:
                    time.sleep(0.001)
                time.sleep(rng.uniform(0, 0.03))
                process.kill()
        forge.run("sync", "team/app")
        mirrors = forge.mirrors()
        assert sorted(mirrors) == list(NAMES)
        assert all(mirrors[name]["added_for_submodule"] for name in NAMES[1:])
        assert not reasons(forge, "team/app")
        assert on_no_branch in forge.repository("vendor/codec").refs("refs/kept").values()
        assert len(list(forge.data.glob("repos/*"))) == len(NAMES)
        forge.run("doctor")
        for name in NAMES:
            forge.run("remove", name)
