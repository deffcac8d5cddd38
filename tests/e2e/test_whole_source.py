"""With the upstream stopped, a recursive clone by git and git-lfs equals the whole archive.

Every address is on loopback, and the client may speak nothing but HTTPS.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.build_tools.manual import HOST
from tests.support.hosts import free_port, nginx
from tests.support.lfs_host import lfs_host
from tests.support.site import Forge
from tests.support.tools import need, run
from tests.support.unpack import SUFFIXES, files_of
from tests.support.whole import NAMES, checked_out, make_whole, without_folders

MANUAL = (Path(__file__).parents[2] / "docs/whole-source.md").read_text()
[RULE] = re.findall(r"```ini\n(#[^`]*insteadOf[^`]*)```", MANUAL)
FOR_HTTPS_ALONE = re.sub(r".*insteadOf = (?!https://).*\n", "", RULE)


def mirror_and_stop(forge, folder, password=None):
    folder.mkdir()
    with lfs_host(folder, tls=True) as host:
        whole, host.password = make_whole(host), password
        login = ("--token-env", "TOKEN") if password else ()
        env = {"GIT_SSL_CAINFO": str(host.certificate), "TOKEN": password}
        forge.run("add", whole.url, "--submodules", "--lfs", *login, **env)
    shutil.rmtree(folder)
    assert sorted(forge.mirrors()) == [*NAMES]
    return whole


@contextlib.contextmanager
def behind_tls(forge, folder):
    """So the rule for `https://` matches the site's own address too, as it does in real use."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    with forge.serve(FORGE_PUBLIC_URL=f"https://{address}") as server:
        passing = f"location / {{ proxy_pass {server.url}; proxy_http_version 1.1; }}"
        with nginx(folder, port, passing) as certificate:
            yield SimpleNamespace(server=server, address=address, certificate=certificate)


def clone(site, home, url, *options, rule=RULE, token=None):
    need("git-lfs")
    home.mkdir()
    (home / ".gitconfig").write_text(rule.replace(HOST, site.address))
    if token:
        (home / ".netrc").write_text(f"machine 127.0.0.1 login anyone password {token}\n")
    env = {
        "HOME": str(home),
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "https",
        "GIT_SSH_COMMAND": "false",
        "GIT_SSL_CAINFO": str(site.certificate),
    }
    run("git", "lfs", "install", "--skip-repo", env=env, cwd=home)
    run("git", "clone", "--recurse-submodules", *options, url, "work", env=env, cwd=home)
    return checked_out(home / "work")


def archive(site, ref, suffix="tar.gz", status=200, **options):
    url = f"/team/app/-/archive/{ref}/app-{ref}.{suffix}?submodules=1"
    return site.server.fetch(url, status, **options).content


@pytest.fixture(scope="module")
def whole(module_forge, tmp_path_factory):
    return mirror_and_stop(module_forge, tmp_path_factory.mktemp("whole") / "host")


@pytest.fixture(scope="module")
def site(module_forge, whole, tmp_path_factory):
    with behind_tls(module_forge, tmp_path_factory.mktemp("site")) as site:
        yield site


def test_a_recursive_clone_equals_the_archive_in_each_format(site, whole, tmp_path):
    cloned = clone(site, tmp_path / "home", whole.url)
    assert without_folders(cloned) == whole.main.files
    for ref in ("main", "v1"):
        for suffix in SUFFIXES:
            assert files_of(archive(site, ref, suffix)) == cloned, (ref, suffix)


def test_so_does_a_shallow_one(site, whole, tmp_path):
    options = ("--depth=1", "--shallow-submodules", "--branch=v1")
    assert clone(site, tmp_path / "home", whole.url, *options) == files_of(archive(site, "v1"))


def test_one_prefix_is_enough_without_scp_style_addresses(site, whole, tmp_path):
    assert FOR_HTTPS_ALONE.count("insteadOf") == 1
    cloned = clone(site, tmp_path / "home", whole.url, "--branch=no-scp", rule=FOR_HTTPS_ALONE)
    assert without_folders(cloned) == whole.without_scp.files
    assert files_of(archive(site, "no-scp")) == cloned


def test_one_more_line_lets_the_site_s_own_address_through(site, whole, tmp_path):
    [line] = re.findall(r"`(insteadOf = .*?)`", MANUAL)
    url = f"https://{site.address}/team/app.git"
    assert (
        without_folders(clone(site, tmp_path / "home", url, rule=RULE + line)) == whole.main.files
    )


def test_a_restored_backup_has_it_all(site, whole, module_forge, tmp_path):
    restored = Forge(tmp_path / "restored")
    module_forge.run("backup", tmp_path / "backup")
    restored.run("restore", tmp_path / "backup", "--sqlite")
    with behind_tls(restored, tmp_path) as again:
        cloned = clone(again, tmp_path / "home", whole.url)
        assert without_folders(cloned) == whole.main.files
        assert archive(again, "v1") == archive(site, "v1")


def test_a_private_project_needs_a_token_for_every_part(forge, tmp_path):
    whole = mirror_and_stop(forge, tmp_path / "host", password="s3cret")
    token = forge.run("token", "create", "builder", "--all").strip()
    narrow = forge.run("token", "create", "narrow", "--mirror", "team/app").strip()
    with behind_tls(forge, tmp_path) as site:
        cloned = clone(site, tmp_path / "home", whole.url, token=token)
        assert without_folders(cloned) == whole.main.files
        assert files_of(archive(site, "v1", auth=("anyone", token))) == cloned
        assert b"incomplete" in archive(site, "v1", status=404, auth=("anyone", narrow))
        for name in NAMES:
            site.server.fetch(f"/{name}", 404)
