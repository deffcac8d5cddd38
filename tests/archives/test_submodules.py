"""`?submodules=1`: one archive of a commit and all its submodules, or else an error."""

import hashlib
import random
from itertools import product
from types import SimpleNamespace

import pytest

from forge.records.submodules import MAX_DEPTH
from tests.support.repos import LINK, PROGRAM, SUBMODULE, Repo, linking
from tests.support.tools import need, run, shim
from tests.support.unpack import SUFFIXES, files_from_git, files_of

LONG = "l" * 90 + "/" + "m" * 120
ONE_DAY_LATER = 1682683200
# A promise, like the hashes in test_exact.py. They never change.
PINS = {
    "tar": "2deddd2d6644fe346d02c09358161fb6277deefc9817445ed0e7f7daf2be6f54",
    "tar.gz": "37eb87e98f5a897717b81d79114d43afe941bc0aa4e26556f741f19a02bb7c6f",
    "tar.bz2": "0791e7a456165f011bcf0cd3dcd980a081a1a688277b5f6f25d2fbad44cd430e",
    "zip": "dafa7d65196dbf57158d083294588910e1f2cf1a9ac1a2245ef326239e10bc7d",
}


def below(folder, files):
    return {f"{folder}/{path}": entry for path, entry in files.items()}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def project(tmp_path, forge):
    """app has lib, which has leaf. The operator has added each by hand."""
    app, lib, leaf = (Repo(tmp_path / f"{name}.git") for name in ("app", "lib", "leaf"))
    noise = "".join(hashlib.sha256(b"%d" % n).hexdigest() for n in range(20_000))
    in_leaf = {"run": (PROGRAM, "#!/bin/sh\n"), "to": (LINK, "run"), LONG: "x", "big": noise}
    leaf_id = leaf.commit(files=in_leaf | {"empty": "", "é.bat": "a\n"}, at=ONE_DAY_LATER)
    rules = {
        ".gitattributes": "tests export-ignore\n*.bat eol=crlf\n",
        "tests/t": "t",
        "a.bat": "a\n",
    }
    lib_id = lib.commit(files=rules | linking(leaf=("git@github.com:o/leaf.git", leaf_id)))
    links = {"third/lib": ("../lib.git", lib_id), "a": ("https://github.com/o/leaf", leaf_id)}
    app.set("refs/tags/v1", app.commit(files={"a.t": "t", "z": "z"} | linking(**links)))
    for name, repo in {"app": app, "lib": lib, "leaf": leaf}.items():
        forge.run("add", repo, "--name", f"o/{name}")
    of_leaf = files_from_git(leaf, leaf_id)
    of_lib = files_from_git(lib, lib_id) | below("leaf", of_leaf)
    files = files_from_git(app, "v1") | below("third/lib", of_lib) | below("a", of_leaf)
    return SimpleNamespace(app=app, lib=lib, leaf=leaf, leaf_id=leaf_id, files=files)


def test_every_address_and_format_holds_each_commits_own_archive(forge, project, tmp_path):
    commit_id = project.app.git("rev-parse", "v1")
    with forge.serve() as server:
        for suffix in SUFFIXES:
            for address in ("-/archive/main/x", "-/archive/v1/app-v1", "archive/main"):
                content = server.fetch(f"/o/app/{address}.{suffix}?submodules=1").content
                assert files_of(content) == project.files, (address, suffix)
                (file := tmp_path / f"x.{suffix}").write_bytes(content)
                run(*([need("unzip"), "-tq"] if suffix == "zip" else [need("tar"), "tf"]), file)
        for address in (
            f"/o/app/-/archive/main/x.zip?submodules=true&commit={commit_id}",
            "/o/app/tarball/v1?submodules",
            f"/api/v4/projects/o%2Fapp/repository/archive.zip?sha={commit_id}&submodules=1",
        ):
            assert files_of(server.fetch(address).content) == project.files
        plain = server.fetch("/o/app/archive/v1.tar?submodules=0").content
        assert files_of(plain) == files_from_git(project.app, "v1")
        assert (
            "submodules” must be true"
            in server.fetch("/o/app/archive/v1.tar?submodules=x", 400).text
        )

        folder = files_of(server.fetch("/o/app/-/archive/v1.zip?path=third&submodules=1").content)
        assert folder == {p: entry for p, entry in project.files.items() if p.startswith("third")}
        without_any = (f"/o/leaf/archive/{project.leaf_id}.zip{q}" for q in ("", "?submodules=1"))
        assert len({server.fetch(each).content for each in without_any}) == 1


def test_a_tags_bytes_never_change(forge, project):
    with forge.serve() as server:
        for suffix, pinned in PINS.items():
            address = f"/o/app/-/archive/v1/app-v1.{suffix}?submodules=1"
            answer = server.fetch(address)
            assert sha256(answer.content) == pinned, suffix
            assert server.fetch(f"{address}.sha256").text.startswith(pinned)
            immutable = server.fetch(answer.links["immutable"]["url"])
            assert files_of(immutable.content) == project.files
        tar = server.fetch("/o/app/-/archive/v1/app-v1.tar?submodules=1").content
        assert sha256(run("gzip", "-cn", input=tar)) == PINS["tar.gz"]
        assert sha256(run(need("bzip2"), "-9", input=tar)) == PINS["tar.bz2"]
        project.app.set("refs/tags/v1", project.app.commit())
        forge.run("sync")
        forge.delete_cache()
        assert sha256(server.fetch(f"{address}&sha256={pinned}").content) == pinned
        server.fetch(f"/o/app/-/archive/v1/app-v1.{suffix}?sha256={pinned}", 404)


def test_a_missing_part_is_named_even_if_the_archive_is_in_the_cache(forge, project):
    address = "/o/app/-/archive/v1.tar.gz?submodules=1"
    with forge.serve() as server:
        content = server.fetch(address).content
        forge.run("remove", "o/leaf")
        absent = server.fetch(address, 404).text
        assert "The submodule “a” is not mirrored here" in absent
        assert "https://github.com/o/leaf" in absent
        api = "/api/v4/projects/o%2Fapp/repository/archive?submodules=1"
        assert "the submodule 'a' is not mirrored" in server.fetch(api, 404).json()["message"]

        forge.run("add", project.leaf, "--name", "o/leaf", "--private")
        assert server.fetch(address, 404).text == absent
        assert server.head(address).status_code == 404
        server.fetch(f"{address}&sha256={sha256(content)}", 404)
        token = forge.run("token", "create", "ci", "--mirror", "o/leaf").strip()
        answer = server.fetch(address, auth=("", token))
        assert answer.content == content
        assert answer.headers["Cache-Control"] == "private, no-store"

        project.app.commit(files=linking(a=("../lib.git", "1" * 40)))
        project.app.commit("nameless", {".gitmodules": '[submodule "a"]\npath = a\n'})
        project.app.commit("broken", {".gitmodules": "[submodule"})
        forge.run("sync")
        assert (
            f"“a” lacks commit {'1' * 40}"
            in server.fetch("/o/app/archive/main.zip?submodules=1", 404).text
        )
        assert (
            "no usable address"
            in server.fetch("/o/app/archive/nameless.zip?submodules=1", 404).text
        )
        server.fetch("/o/app/archive/broken.zip?submodules=1", 422)


def test_what_a_clone_or_an_archive_leaves_out_need_not_be_here(forge, upstream):
    files = linking(**dict.fromkeys(("tests/data", "optional"), ("../gone", "1" * 40)))
    files[".gitmodules"] += "\tupdate = none\n"
    files |= {"unlisted": (SUBMODULE, "2" * 40), ".gitattributes": "/tests export-ignore\n"}
    upstream.commit(files=files)
    forge.run("add", upstream)
    with forge.serve() as server:
        content = server.fetch("/up/-/archive/main.zip?submodules=1").content
    assert files_of(content) == files_from_git(upstream, "main")


def test_depth_number_and_size_are_bounded(forge, upstream):
    chain = [upstream.commit(files={"f": "x" * 1000})]
    for _ in range(MAX_DEPTH + 1):
        chain.append(upstream.commit(files=linking(a=("../up.git", chain[-1]))))
    wide = chain[0]
    for _ in range(2):
        wide = upstream.commit("wide", linking(**{f"w{n}": ("./", wide) for n in range(50)}))
    forge.run("add", upstream)

    def asked(commit_id, status):
        return server.fetch(f"/up/archive/{commit_id}.tar?submodules=1", status)

    with forge.serve() as server:
        assert "a/" * MAX_DEPTH + "f" in files_of(asked(chain[-2], 200).content)
        assert f"nested more than {MAX_DEPTH} deep" in asked(chain[-1], 422).text
        assert "more than 2,000 submodules" in asked(wide, 422).text
    with forge.serve(FORGE_ARCHIVE_MAX_SIZE="2500") as server:
        asked(chain[1], 200)
        assert "more than 2,500 bytes" in asked(chain[2], 422).text


@pytest.fixture
def substituted(forge, project):
    """The address of an archive that is kept, because a submodule in it has export-subst."""
    files = {".gitattributes": "V export-subst\n", "V": "$Format:%D$", "s": "a secret"}
    project.secret_id = project.leaf.commit("topic", files)
    commit_id = project.app.commit("next", linking(a=("../leaf.git", project.secret_id)))
    project.app.set("refs/tags/v2", commit_id)
    forge.run("sync")
    return "/o/app/archive/v2.tar?submodules=1"


def test_export_subst_in_a_submodule_makes_it_a_kept_file(forge, project, substituted):
    with forge.serve() as server:
        first = server.fetch(substituted).content
        assert files_of(first)["a/V"] == ("file", b"topic")
        project.leaf.git("tag", "later", project.secret_id)
        forge.run("sync")
        forge.delete_cache()
        assert server.fetch(substituted).content == first
        forge.run("edit", "o/leaf", "--private")
        server.fetch(f"{substituted}&sha256={sha256(first)}", 404)


def test_forgetting_a_submodules_commit_reaches_its_parents(forge, project, substituted):
    addresses = substituted, "/o/app/archive/next.tar?submodules=1"
    with forge.serve() as server:
        for address in (*addresses, "/o/app/archive/v1.tar?submodules=1"):
            server.fetch(address)
        assert len(forge.files_holding("a secret")) >= 2
        project.leaf.delete("refs/heads/topic")
        forge.run("sync")
        forge.run("forget", "o/leaf", project.secret_id)
        assert forge.files_holding("a secret") == []
        for address in addresses:
            assert "lacks commit" in server.fetch(address, 404).text
    assert project.secret_id not in str(forge.sql("SELECT * FROM archive_parts"))
    assert len(forge.sql("SELECT * FROM checksums")) == 1
    assert "FAIL  o/" not in forge.attempt("doctor").stdout


def test_a_second_branch_asks_git_for_no_submodules_files_again(forge, upstream, tmp_path):
    lib = Repo(tmp_path / "lib.git")
    lib_id = lib.commit(files={"noise": random.Random(1).randbytes(3_000_000)})
    upstream.commit(files=linking(lib=("../lib.git", lib_id)))
    upstream.commit("second", {"f": "other", "lib": (SUBMODULE, lib.commit(files={"g": "new"}))})
    forge.run("add", upstream)
    forge.run("add", lib)
    calls = tmp_path / "calls"
    path = shim(tmp_path / "bin", "git", f'echo "$GIT_DIR $1" >>{calls}; exec "$REAL" "$@"')
    of_lib = f"{forge.repository('lib')} archive"
    with forge.serve(PATH=path) as server:
        server.fetch("/up/-/archive/main.zip?submodules=1")
        assert calls.read_text().count(of_lib) == 1
        reused = server.fetch("/up/-/archive/second.tar.gz?submodules=1").content
        assert calls.read_text().count(of_lib) == 1
        forge.delete_cache()
        assert server.fetch("/up/-/archive/second.tar.gz?submodules=1").content == reused
    assert files_of(reused)["lib/g"] == ("file", b"new")


def test_a_submodule_that_breaks_off_fails_the_whole(forge, project, tmp_path):
    script = f"""[ "$GIT_DIR $1" = "{forge.repository("o/leaf")} archive" ] || exec "$REAL" "$@"
        "$REAL" "$@" | head -c 20480; echo "the disk broke" >&2; exit 1"""
    with forge.serve(PATH=shim(tmp_path / "bin", "git", script)) as server:
        for ref, suffix in product(("v1", "main"), SUFFIXES):
            server.fetch(f"/o/app/-/archive/{ref}.{suffix}?submodules=1", 500)
        assert server.log.read_text().count("the disk broke") == 8
    assert forge.sql("SELECT * FROM checksums") == []


def test_it_cannot_be_pinned(forge, project):
    address = "https://github.com/o/app/archive/v1.tar.gz?submodules=1"
    result = forge.attempt("pin", address, PINS["tar.gz"])
    assert result.exit_code == 1
    assert "nothing to pin" in result.output
