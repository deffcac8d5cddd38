"""CMake and pip fetch what a recipe pins, by the hash that it has always had."""

import hashlib
import sys

import pytest

from tests.build_tools.manual import HOST, snippet
from tests.support.tools import need

PATHS = ("archive/refs/tags/v1.0.0.tar.gz", "releases/download/v1.0.0/demo.tar.gz")
DEMO = f"https://{HOST}/github.com/acme/demo"


def cmake_project(machine, declaration):
    head = "cmake_minimum_required(VERSION 3.24)\nproject(p NONE)\ninclude(FetchContent)\n"
    text = f"{head}FetchContent_Declare(demo {declaration})\nFetchContent_MakeAvailable(demo)\n"
    (machine.work / "CMakeLists.txt").write_text(text)
    machine.run(need("cmake"), "-B", "build")
    return machine.work / "build/_deps/demo-src"


@pytest.mark.parametrize("path", PATHS)
def test_cmake(machine, site, path):
    sha256 = hashlib.sha256(site.files[path]).hexdigest()
    trust = f"TLS_VERIFY ON TLS_CAINFO {site.certificate}"
    source = cmake_project(machine, f"URL {DEMO}/{path} URL_HASH SHA256={sha256} {trust}")
    assert (source / "demo.py").read_text() == "ANSWER = 42\n"


def test_cmake_by_gits_rules(machine):
    (machine.home / ".gitconfig").write_text(snippet("git"))
    source = cmake_project(machine, "GIT_REPOSITORY git@github.com:acme/demo.git GIT_TAG v1.0.0")
    assert (source / "demo.py").read_text() == "ANSWER = 42\n"


@pytest.mark.parametrize("path", PATHS)
def test_pip(machine, site, path):
    sha256 = hashlib.sha256(site.files[path]).hexdigest()
    options = ("--no-index", "--no-build-isolation", "--disable-pip-version-check", "--target=t")
    machine.run(sys.executable, "-m", "pip", "install", *options, f"{DEMO}/{path}#sha256={sha256}")
    assert (machine.work / "t/demo.py").read_text() == "ANSWER = 42\n"
