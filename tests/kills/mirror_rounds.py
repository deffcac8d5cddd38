"""Rounds of the commands that change mirrors. Each kills its command once, and then repeats it."""

import json

from tests.kills.world import DECLARED, PRIVATE
from tests.support.damage import overwrite, rot
from tests.support.release_hosts import sha256


def _kill_and_repeat(killer, site, *arguments):
    killer.kill(site, *arguments)
    site.check()
    site.run(*arguments)


def add(world, killer):
    site, project = world.site, world.project(world.new_name("new/project"))
    killer.kill(site, *(command := ("add", project.url, *project.options)))
    site.check()
    site.finish(command, lambda: project.name in site.mirrors())
    site.run("sync", "--due")  # once the mirror is there, the imports and fetches are cron's
    site.check_refs(project.name, project.library)
    site.expect(project.answers)
    world.remove(project.name, project.library)


def add_from(world, killer):
    names = [world.new_name("new/listed") for _ in range(3)]
    for name in names:
        world.host.project(name)
    (file := world.new_path("list")).write_text("".join(f"{world.host.url}/{n}\n" for n in names))
    _kill_and_repeat(killer, world.site, "add", "--from", file)
    world.site.check_refs(*names)
    world.remove(*names)


def _new_owner(world, size):
    host = world.owner_host(world.new_name("owner"))
    for _ in range(size):
        host.create(world.new_name(f"{host.owner}/owned"))
    return host, f"{host.url}/{host.owner}"


def _owners(site):
    return {owner["url"] for owner in json.loads(site.run("owners", "--json"))}


def add_owner(world, killer):
    site, (host, url) = world.site, _new_owner(world, 3)
    _kill_and_repeat(killer, site, "add", *host.options)
    site.check_refs(*host.listed)
    assert {name for name, each in site.mirrors().items() if each["owner"] == url} == {*host.listed}
    site.run("remove", "--owner", url)
    world.remove(*host.listed)


def remove_owner(world, killer):
    site, (host, url) = world.site, _new_owner(world, 1)
    site.run("add", *host.options)
    killer.kill(site, *(command := ("remove", "--owner", url)))
    site.check()
    assert host.listed.keys() <= site.refs.keys()
    site.finish(command, lambda: url not in _owners(site))
    world.remove(*host.listed)


def sync(world, killer):
    site, app = world.site, world.app
    app.release()
    killer.kill(site, "sync")
    site.check()
    if world.rng.random() < 0.5:
        app.push()
    site.run("sync")
    site.check_refs(app.name, app.library)
    site.expect(app.answers)


def list_mirrors(world, killer):
    """It applies forge.toml."""
    world.declare(description := world.app.word())
    _kill_and_repeat(killer, world.site, "list")
    assert world.site.mirrors()[DECLARED]["description"] == description


def edit(world, killer):
    site, alias = world.site, world.new_name("alias/of")
    options = "--upstream", world.private_url, "--description", alias, "--no-alias", ""
    _kill_and_repeat(killer, site, "edit", PRIVATE, *options, "--alias", alias)
    site.run("sync", PRIVATE)
    mirror = site.mirrors()[PRIVATE]
    assert (mirror["description"], mirror["aliases"], mirror["private"]) == (alias, [alias], True)


def rename(world, killer):
    site, old, new = world.site, world.app.name, world.new_name("team/renamed")
    _kill_and_repeat(killer, site, "edit", old, "--name", new)
    assert site.mirrors()[new]["aliases"] == [old]
    site.run("edit", new, "--name", old, "--no-alias", new)


def remove(world, killer):
    site, project = world.site, world.project(world.new_name("new/doomed"))
    site.run("add", project.url, *project.options)
    site.expect(project.answers)
    site.check_refs(project.name)
    repository = site.repository(project.name).path
    short_name = project.name.rpartition("/")[2]
    before = site.excuse(f"{short_name}/")  # its submodule's mirror stays
    killer.kill(site, *(command := ("remove", project.name)))
    statuses = {site.get(url, None).status_code for url in before}
    assert statuses in ({200}, {404})
    if statuses == {200}:
        assert {url: sha256(site.get(url).content) for url in before} == before
    site.check()
    site.finish(command, lambda: project.name not in site.mirrors())
    assert not repository.exists()
    assert not [each for each in project.answers.values() if site.kept_file(each).exists()]
    world.remove(project.library)


def forget(world, killer):
    site, app, secret = world.site, world.app, world.app.word()
    leak = app.repo.commit("oops", {"key": secret} | app.lfs_file(secret.encode()))
    site.run("sync", app.name)
    world.pin({f"/{app.name}/raw/{leak}/key": secret.encode()})
    site.check_refs(app.name)
    app.repo.delete("refs/heads/oops")
    site.run("sync", app.name)
    before = site.excuse(leak)
    killer.kill(site, *(command := ("forget", app.name, leak)))
    site.check()
    for url, checksum in before.items():
        response = site.get(url, None)
        assert response.status_code == 404 or sha256(response.content) == checksum, url
    repository = site.repository(app.name)
    site.finish(command, lambda: not (repository.has(leak) or site.files_holding(secret)))
    for url in before:
        site.get(url, 404)


def pin(world, killer):
    """One of the lines needs a new mirror."""
    site, name = world.site, world.new_name("new/pinned")
    world.host.project(name, {"f": name})
    contents = world.pinnable() | {f"/{name}/raw/v1/f": name.encode()}
    _kill_and_repeat(killer, site, "pin", world.pins_file(contents))
    assert contents.keys() <= world.pinned()
    site.expect(contents)
    world.remove(name)


def unpin(world, killer):
    site, earlier = world.site, world.pinned()
    world.pin(contents := world.pinnable())
    for path in contents:
        site.excuse(path)
    killer.kill(site, "unpin", *(urls := [world.host.url + path for path in contents]))
    site.check()
    for path in world.pinned() - earlier:
        assert site.get(path).content == contents[path]
    site.attempt("unpin", *urls)  # it fails for those that are lifted already
    assert world.pinned() == earlier


def repair(world, killer):
    """The damage is in a file and a Git LFS object that only one new branch has."""
    site, app, noise, model = world.site, world.app, world.app.noise(), world.app.noise()
    commit = app.repo.commit("damaged", {"noise": noise} | app.lfs_file(model))
    site.run("sync", app.name)
    site.check_refs(app.name)
    for pack in site.repository(app.name).path.glob("objects/pack/*.pack"):
        if (offset := pack.read_bytes().find(noise[:16])) > 0:  # noise is stored as it is
            overwrite(pack, offset)
    rot(site.kept_file(model))
    assert site.attempt("doctor", app.name).stdout.count("FAIL") >= 2
    _kill_and_repeat(killer, site, "doctor", "--repair", app.name)
    files = {"noise": noise, "model.bin": model}
    site.expect({f"/{app.name}/raw/{commit}/{path}": each for path, each in files.items()})


def rebuild_index(world, killer):
    site, names = world.site, (world.app.name, world.far.name)
    ids = [site.mirrors()[name]["id"] for name in names]
    site.sql("UPDATE branches SET ahead = 99 WHERE mirror_id IN (?, ?)", *ids)
    _kill_and_repeat(killer, site, "doctor", "--rebuild-index", *names)
    assert site.sql("SELECT name FROM branches WHERE ahead = 99") == []


def accept_checksums(world, killer):
    site, name = world.site, world.app.name
    change = "UPDATE checksums SET first_sha256 = ? WHERE mirror_id = ?"
    site.sql(change, "0" * 64, site.mirrors()[name]["id"])
    _kill_and_repeat(killer, site, "doctor", "--quick", "--accept-checksums", name)
    assert site.sql("SELECT file_name FROM checksums WHERE sha256 != first_sha256") == []
