"""Rounds of the commands that work on a whole site. Each kills its command once, and repeats it."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.kills.world import PRIVATE
from tests.support.repos import git
from tests.support.tools import run


def _check_copy(site, answers=()):
    with site.running():
        site.expect(dict(answers))
        site.check()
    site.run("doctor")


def clear_misses(world, killer):
    site, typos = world.site, {f"/{world.new_name('no/such')}/archive/v1.zip" for _ in range(3)}
    with site.serve() as server:  # it writes its misses as it stops
        for typo in typos:
            server.fetch(typo, 404)

    def recorded():
        return typos & {each["address"] for each in json.loads(site.run("misses", "--json"))}

    assert recorded() == typos
    killer.kill(site, "misses", "--clear")
    site.check()
    assert recorded() in (typos, set())
    site.run("misses", "--clear")
    assert not recorded()


def create_token(world, killer):
    site, name, mirrors = world.site, world.new_name("token"), (world.app.name, PRIVATE)
    command = "token", "create", name, "--mirror", mirrors[0], "--mirror", mirrors[1]
    killer.kill(site, *command)
    site.check()
    site.finish(command, lambda: name in site.run("token", "list"))
    [row] = (line for line in site.run("token", "list").splitlines() if name in line)
    assert row.endswith(" ".join(mirrors))


def revoke_token(world, killer):
    site, name = world.site, world.new_name("token")
    token = site.run("token", "create", name, "--all").strip()

    def is_revoked():
        opens = site.server.get(f"/{PRIVATE}/raw/main/id?private_token={token}").is_success
        assert opens == (name in site.run("token", "list"))
        return not opens

    assert not is_revoked()
    killer.kill(site, *(command := ("token", "revoke", name)))
    site.check()
    site.finish(command, is_revoked)


def _kill_the_writer_of(folder, killer, site, *command):
    """The folder appears only when it is whole, and no draft of it stays."""
    killer.kill(site, *command)
    site.check()
    site.finish(command, folder.exists)
    run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=folder)
    assert not [*folder.parent.glob(".*unfinished*")]


def backup(world, killer):
    folder = world.new_path("backup")
    _kill_the_writer_of(folder, killer, world.site, "backup", folder)
    world.last_backup = folder, world.site.successor(None)
    _check_copy(world.restored())


def _repeat_into_postgresql(world, site, *command):
    """A kill just after the rows' commit uses the database up, and the command says so."""
    if (result := site.attempt(*command)).exit_code:
        assert "was cut off; give a new one" in result.stderr
        site.database_url = world.new_database()
        site.run(*command)


def restore(world, killer):
    folder, then = world.backup()
    database_url = world.new_database() if world.rng.random() < 0.5 else ""
    site = then.successor(world.new_path("restored"), database_url)
    killer.kill(site, "restore", folder)
    is_empty = {path.name for path in site.data.iterdir()} <= {"locks"}
    if is_empty or site.attempt("list").exit_code:
        assert is_empty or "unfinished" in site.fail("list")
        _repeat_into_postgresql(world, site, "restore", folder)
    _check_copy(site)


def move_database(world, killer):
    before = world.restored()
    after = before.successor(before.data, world.new_database())
    killer.kill(after, "move-database")
    [whole] = (site for site in (before, after) if site.attempt("list").exit_code == 0)
    if whole is before:
        with before.running():
            before.check()
        _repeat_into_postgresql(world, after, "move-database")
    _check_copy(after)


def export(world, killer):
    """The site inside takes each export in turn, and must then serve all that is public."""
    site, folder = world.site, world.new_path("export")
    _kill_the_writer_of(folder, killer, site, "export", folder, *world.exported_since)
    world.exported_since = "--since", folder
    inside = site.successor(world.folder / "inside")
    inside.excuse(PRIVATE)
    notes = inside.excuse("/notes")  # they hold ids that each site assigns for itself
    inside.run("import", folder)
    answers = world.app.answers | world.far.answers
    _check_copy(inside, {url: answers[url] for url in notes})


def import_export(world, killer):
    """It carries a release, a forced push and the destruction of a commit."""
    site, outside, far = world.site, world.outside, world.far
    leak = far.repo.git("rev-parse", "topic")
    far.release()
    far.push()
    outside.run("sync")
    outside.run("forget", far.name, leak)
    site.excuse(leak)
    killer.kill(site, "import", folder := world.export_from_outside())
    site.check()
    site.run("import", folder)
    site.check_refs(far.name, far.library)
    site.expect(far.answers)
    assert not site.repository(far.name).has(leak)


def _make_due(site, project):
    site.sql("UPDATE mirrors SET next_sync_at = 1 WHERE name = ?", project.name)


def _finish_syncs(site, project):
    """Stopping a service may cut off a sync that nothing waited for, which doctor would report."""
    site.run("sync", project.name, project.library)


def serve(world, killer):
    """It syncs one mirror, and makes another on demand, with its archives and a clone."""
    site, app, asked = world.site, world.app, world.project(world.new_name("asked/project"))
    app.release()
    _make_due(site, app)
    asset = f"/{asked.name}/releases/download/v1/tool.tgz"
    world.host.files[asset] = asked.extras[asset]
    answers = asked.code | {asset: asked.extras[asset]}
    archives = [f"/{asked.name}/-/archive/topic.{suffix}" for suffix in ("zip", "tar.bz2")]
    with site.serve(sync=True, **world.on_demand) as victim, ThreadPoolExecutor(6) as pool:
        requests = [pool.submit(victim.get, url) for url in (*answers, *archives)]
        killer.kill_service(
            victim.process,
            "serve",
            has_begun=lambda: any(asked.name in each for each in world.host.requests[-20:]),
            is_done=lambda: all(request.done() for request in requests),
        )
    for (url, part), request in zip(answers.items(), requests, strict=False):
        with contextlib.suppress(httpx.TransportError):  # an answer is whole, or it looks cut
            assert part in request.result().content, url
    site.check()
    with site.serve(sync=True, **world.on_demand) as server:
        for url in (*answers, *archives):
            server.fetch(url)
        git("clone", "--bare", f"{server.url}/{asked.name}", world.new_path("clone"))
        app.wait_for(site)
    site.check_refs(app.name, asked.name)
    site.expect(answers | app.answers)
    world.remove(asked.name, asked.library)
    _finish_syncs(site, app)


def worker(world, killer):
    site = world.cluster = world.cluster or world.restored(world.new_database())
    app, asked = world.app, world.host.requests
    app.release()
    _make_due(site, app)
    with site.running():
        asked.clear()
        with site.spawn("worker", stdout=subprocess.DEVNULL) as victim:
            killer.kill_service(victim, "worker", lambda: asked, lambda: not app.lacking_on(site))
        site.check()
        with site.spawn("worker", stdout=subprocess.DEVNULL) as successor:
            try:
                app.wait_for(site)
            finally:
                successor.terminate()
        site.check_refs(app.name)
        site.expect(app.answers)
        _finish_syncs(site, app)
        site.check_refs(app.name, app.library)  # that may have moved the library's branch
    site.run("doctor")
