"""Has the forge of a given commit write the files in recorded/. See scripts/record-release."""

import argparse
import hashlib
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.releases import surface, upstreams
from tests.support.postgresql import find_programs, running_postgresql
from tests.support.repos import Repo, git
from tests.support.site import Forge
from tests.support.tools import run

RECORDED = Path(__file__).with_name("recorded")

_CONFIG = f"""\
sync_interval = "3h"

[[mirrors]]
upstream = "{upstreams.DECLARED}"
name = "acme/declared"
description = "From the file"
interval = "10m"
branches = ["main"]
tags = ["v*"]
credential = "work"
private = true
{{pulls}}
[credentials.work]
username = "robot"
token_file = "keys/work"

[credentials.variable]
token_env = "WORK_TOKEN"

[credentials.deploy]
ssh_key = "keys/id"
known_hosts = "keys/known_hosts"
"""
_DECLARED_PULLS = f"""\
pulls = false
api = "github"
api_url = "{upstreams.API}"
api_credential = "work"
"""


class Release(Forge):
    """A data folder that the forge of another commit works on."""

    may_fork = False  # that would run today's code

    def __init__(self, python, data, database_url=""):
        super().__init__(data, database_url)
        self.program = [python, "-I", "-m", "forge"]  # -I keeps this checkout off its path

    def command(self, *arguments):
        return [*self.program, "--data-dir", str(self.data), *map(str, arguments)]

    def run(self, *arguments, **env):
        return run(*self.command(*arguments), env={**os.environ, **self.env, **env}).decode()


def _install(commit, scratch):
    (scratch / "source").mkdir()
    run("tar", "-xC", scratch / "source", input=git("archive", commit))
    run(sys.executable, "-m", "venv", scratch / "venv")
    python = scratch / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", f"{scratch / 'source'}[postgresql]")
    return python


def _archive_urls(lib):
    lost = [lib.git("rev-parse", branch) for branch in ("deleted", "rewritten")]
    suffixes = ("zip", "tar.gz", "tar.bz2", "tar")
    return [
        *(f"/acme/lib/-/archive/{t}/lib-{t}.{s}" for t in ("v1.0", "v2.0") for s in suffixes),
        *(f"/acme/lib/archive/refs/tags/{t}.{s}" for t in ("v1.0", "v2.0") for s in suffixes[:2]),
        *(f"/acme/lib/archive/{commit}.tar.gz" for commit in (*lost, lib.git("rev-parse", "v2.0"))),
        "/acme/lib/tarball/v1.0",
        "/api/v4/projects/acme%2Flib/repository/archive.zip?sha=v1.0",
        "/acme/secret/archive/v1.0.tar.gz",
    ]


def _live_a_little(forge, folder, has_pulls):
    """Fills every table and folder, and returns what a later release must still say."""
    upstreams.create(folder / "upstreams")
    forge.configure(_CONFIG.format(pulls=_DECLARED_PULLS if has_pulls else ""))
    (forge.data / "keys").mkdir()
    (forge.data / "keys/work").write_text(upstreams.PASSWORD)
    options = ["--description", "A library 库", "--interval", "2h", "--branches", "!ignored"]
    options += ["--pulls", "--api-url", upstreams.API] if has_pulls else []
    with upstreams.serving(folder / "upstreams") as hosts:
        forge.run("add", upstreams.LIB, "--name", "acme/lib", *options, **hosts.env)
        forge.run("add", upstreams.SECRET, "--name", "acme/secret", **hosts.env)
        forge.run("sync", **hosts.env)
        forge.run("add", upstreams.LIB, "--name", "removed", **hosts.env)
        forge.run("remove", "removed")
        tokens = {
            "one": forge.run("token", "create", "one", "--mirror", "acme/secret").strip(),
            "all": forge.run("token", "create", "all", "--all").strip(),
        }
        with forge.serve() as server:
            archives = {
                url: hashlib.sha256(server.fetch(url, auth=("", tokens["one"])).content).hexdigest()
                for url in _archive_urls(Repo(folder / "upstreams/lib.git"))
            }
        upstreams.lose_some_tips(folder / "upstreams")
        forge.run("sync", **hosts.env)
    forge.run("doctor")
    facts = {"tokens": tokens, "archives": archives, "mirrors": forge.mirrors()}
    (folder / "facts.json").write_text(json.dumps(facts | {"has_pulls": has_pulls}, indent=1))
    return facts


def _pack(name, folder, *parts):
    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    for file in (file for part in parts for file in (folder / part, *(folder / part).rglob("*"))):
        if file.is_file() and os.fsencode(folder.parent) in file.read_bytes():
            sys.exit(f"{file} holds a path of this machine")
    with tarfile.open(RECORDED / f"{name}.tar.xz", "w:xz") as archive:
        for part in (*parts, "upstreams", "facts.json"):
            archive.add(folder / part, part, filter=anonymous)


def _record_surface(commit, forge, token):
    found = {"commands": surface.commands(forge)}
    notes = forge.data.with_name("notes.json")
    forge.program[2:] = [Path(__file__).with_name("probe.py"), notes]
    with forge.serve(**surface.SERVER_ENV) as server:
        requests = surface.requests_for(server)
        answers = {each: " ".join(surface.answer(server, each, token)) for each in requests}
        found["metrics"] = surface.metrics(server)
        found["access_log"] = surface.access_log_fields(forge)
    noted = json.loads(notes.read_text())
    if noted["unused_routes"]:
        sys.exit("Add requests to requests.txt for:\n" + "\n".join(noted["unused_routes"]))
    if failed := [
        request for request, answer in answers.items() if answer.startswith(("404", "5"))
    ]:
        sys.exit("These requests failed:\n" + "\n".join(failed))
    found |= {"settings": noted["settings"], "answers": answers}
    (RECORDED / f"{commit}.json").write_text(json.dumps(found, indent=1) + "\n")


def _record_on_postgresql(commit, python, folder):
    folder.mkdir()
    with running_postgresql() as server, server.database() as url:
        _live_a_little(Release(python, folder / "data", url), folder, has_pulls=True)
        dump = run(find_programs() / "pg_dump", "--no-owner", "--inserts", url).decode()
    # Without the commands for psql, any client can load it.
    (folder / "dump.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*", "", dump))
    _pack(f"{commit}-postgresql", folder, "data", "dump.sql")


def _record_exports(commit, forge, folder, facts):
    """A full one, and one with what is new after a forced push."""
    names, lib = list(facts["mirrors"]), Repo(folder / "upstreams/lib.git")
    pinned = "/acme/lib/archive/refs/tags/v1.0.tar.gz"
    url = upstreams.LIB.removesuffix(".git") + pinned.removeprefix("/acme/lib")
    forge.run("pin", url, facts["archives"][pinned])
    forge.run("export", folder / "week1", *names)
    with upstreams.serving(folder / "upstreams") as hosts:
        lib.rewrite("main")
        forge.run("sync", **hosts.env)
    forge.run("export", folder / "week2", *names, "--since", folder / "week1")
    refs = {name: forge.repository(name).refs() for name in names}
    told = {"archives": facts["archives"], "refs": refs, "pins": [url]}
    (folder / "facts.json").write_text(json.dumps(told, indent=1))
    _pack(f"{commit}-exports", folder, "week1", "week2")


def record(commit, scratch, *, data_only, exports_only):
    python, folder = _install(commit, scratch), scratch / "sqlite"
    folder.mkdir()
    forge = Release(python, folder / "data")
    commands = surface.commands(forge)
    facts = _live_a_little(forge, folder, has_pulls="forge add --pulls" in commands)
    if "forge export" in commands:
        copy = shutil.copytree(folder, scratch / "exports")
        _record_exports(commit, Release(python, copy / "data"), copy, facts)
    if exports_only:
        return
    _pack(f"{commit}-sqlite", folder, "data")
    if "forge backup" in commands:
        forge.run("backup", folder / "backup")
        _pack(f"{commit}-backup", folder, "backup")
    if "forge move-database" in commands:
        _record_on_postgresql(commit, python, scratch / "postgresql")
    if not data_only:
        forge.delete_cache()  # so that the metrics have a build to count
        _record_surface(commit, forge, facts["tokens"]["all"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/record-release")
    parser.add_argument("commit")
    parser.add_argument("--data-only", action="store_true", help="for a commit that is no release")
    parser.add_argument("--exports-only", action="store_true", help="for a new format of those")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("FORGE_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        commit = git("rev-parse", "--short=7", f"{arguments.commit}^{{commit}}").decode().strip()
        record(
            commit,
            Path(scratch),
            data_only=arguments.data_only,
            exports_only=arguments.exports_only,
        )
