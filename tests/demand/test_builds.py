"""An empty site with one line of configuration serves real builds, and again with the host gone.

The tools reach nothing but that site: git's rules and the recipe lead every address to it.
"""

import contextlib
import gzip
import hashlib
import os
import shutil

import pytest

from tests.jobs.runners import running
from tests.support.site import Forge
from tests.support.tools import need, run
from tests.support.whole import NAMES, checked_out, make_whole, without_folders


def library(name):
    """A CMake project whose build leaves a file with its name."""
    command = f"${{CMAKE_COMMAND}} -E touch ${{CMAKE_BINARY_DIR}}/{name}.out"
    return {"CMakeLists.txt": f"project({name} NONE)\nadd_custom_target({name} ALL {command})"}


def recipe(host, site):
    """The hashes are of the files as the host would give them, made without forge."""

    def archive(name):
        repo = host.project(f"team/{name}", library(name))
        return repo.output("archive", f"--prefix={name}-1/", "v1")

    tagged, asset = run("gzip", "-cn", input=archive("tagged")), gzip.compress(archive("asset"))
    host.files["/team/asset/releases/download/v1/asset.tar.gz"] = asset
    host.project("team/cloned", library("cloned"))
    start = f"URL {site.url}/{host.name}/team"
    sources = {
        "tagged": f"{start}/tagged/archive/refs/tags/v1.tar.gz {hash_of(tagged)}",
        "asset": f"{start}/asset/releases/download/v1/asset.tar.gz {hash_of(asset)}",
        "cloned": f"GIT_REPOSITORY {host.url}/team/cloned.git GIT_TAG v1",
    }
    lines = ["cmake_minimum_required(VERSION 3.24)", "project(p NONE)", "include(FetchContent)"]
    lines += [f"FetchContent_Declare({name} {source})" for name, source in sources.items()]
    return "\n".join([*lines, f"FetchContent_MakeAvailable({' '.join(sources)})"])


def hash_of(content):
    return f"URL_HASH SHA256={hashlib.sha256(content).hexdigest()}"


def build_machine(home, host, site):
    home.mkdir()
    rules = (f"{host.url}/", "git@127.0.0.1:", "ssh://git@127.0.0.1:2222/")
    lines = [f'[url "{site.url}/{host.name}/"]', *(f"insteadOf = {each}" for each in rules)]
    (home / ".gitconfig").write_text("\n".join([*lines, ""]))
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "http"}
    return lambda *command: run(*command, cwd=home, env=env)


@pytest.mark.parametrize("runner", ["server", "worker"])
def test_cmake_and_a_recursive_clone_with_the_host_and_without(request, tmp_path, host, runner):
    need("git-lfs")
    url = request.getfixturevalue("migrated_database_url") if runner == "worker" else ""
    forge, whole = Forge(tmp_path / "data", url), make_whole(host)
    forge.configure(f'on_demand = ["{host.url}/team/"]')
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(forge.serve(sync=runner == "server"))
        if runner == "worker":
            stack.enter_context(running(forge, "worker"))
        text = recipe(host, site)
        for home in (tmp_path / "first", tmp_path / "again"):
            do = build_machine(home, host, site)
            (home / "CMakeLists.txt").write_text(text)
            do(need("cmake"), "-B", "build")
            do("cmake", "--build", "build")
            assert {path.stem for path in home.glob("build/*.out")} == {"tagged", "asset", "cloned"}
            do("git", "lfs", "install", "--skip-repo")
            do("git", "clone", "--recurse-submodules", whole.url, "work")
            assert without_folders(checked_out(home / "work")) == whole.main.files
            host.stop()
            shutil.rmtree(host.root, ignore_errors=True)
    assert sorted(forge.mirrors()) == sorted([*NAMES, "team/tagged", "team/asset", "team/cloned"])
    forge.run("doctor")
