"""What real clients make of a build that fails after its download has begun."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.halting import Halting
from tests.support.hosts import free_port, nginx
from tests.support.tools import need, wait_until
from tests.support.unpack import files_from_git, files_of

MANUAL = Path(__file__).parents[2] / "docs/deployment.md"


@pytest.fixture(scope="module")
def up(tmp_path_factory, module_forge):
    return Halting(tmp_path_factory.mktemp("halting"), module_forge)


@pytest.fixture(scope="module", params=["direct", "nginx"])
def site(request, up, tmp_path_factory):
    if request.param == "direct":
        with up.forge.serve(PATH=up.path) as server:
            yield SimpleNamespace(url=server.url, certificate=None)
        return
    port = free_port()
    url = f"https://127.0.0.1:{port}/git"
    with up.forge.serve(PATH=up.path, FORGE_PUBLIC_URL=url) as server:
        sample = re.search(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        location = sample.replace("http://127.0.0.1:8080", server.url)
        with nginx(tmp_path_factory.mktemp("nginx"), port, location) as certificate:
            yield SimpleNamespace(url=url, certificate=certificate)


def receiving(command, folder):
    """Starts a client, and returns once it has written some of the archive below the folder."""
    # No other variable, since one that names certificates would override pip's `--cert`.
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(folder), "PIP_CONFIG_FILE": os.devnull}
    client = subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True)

    def has_begun():
        assert client.poll() is None, client.stderr.read()
        files = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
        return any(file.name.endswith(".tar.gz") and file.stat().st_size for file in files)

    wait_until(has_begun)
    return client


def curl(site, url):
    trust = ["--cacert", site.certificate] if site.certificate else []
    return [need("curl"), "-fsS", *trust, "-o", "up.tar.gz", url]


def pip(site, url):
    trust = ["--cert", site.certificate] if site.certificate else []
    options = ["--no-index", "--no-cache-dir", "--no-build-isolation", "--retries=0", *trust]
    options += ["--disable-pip-version-check", "--target=target"]
    return [sys.executable, "-m", "pip", "install", *options, url]


@pytest.mark.parametrize("command", [curl, pip])
def test_a_program_reports_the_failure(up, site, tmp_path, command):
    with up.broken():
        with up.halted():
            client = receiving(command(site, site.url + up.link("tar.gz")), tmp_path)
        complaint = client.communicate()[1]
    assert client.returncode != 0
    assert re.search(r"\((18|56)\)|Connection broken|ended prematurely|500", complaint), complaint


def test_a_client_of_http_1_0_waits_and_is_told_of_the_failure(up, site, tmp_path):
    command = [*curl(site, site.url + up.link("tar.gz")), "--http1.0", "--no-alpn"]
    with up.broken():
        failed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "500" in failed.stderr
    assert not (tmp_path / "up.tar.gz").exists()


def test_curl_gets_the_start_at_once_and_the_rest_later(up, site, tmp_path):
    with up.halted():
        client = receiving(curl(site, site.url + up.link("tar.gz")), tmp_path)
    assert (client.communicate()[1], client.returncode) == ("", 0)
    assert files_of((tmp_path / "up.tar.gz").read_bytes()) == files_from_git(up.upstream, "main")


def test_a_download_that_was_cut_can_be_resumed(up, site, tmp_path):
    command = curl(site, site.url + up.link("tar.gz"))
    with up.broken():
        with up.halted():
            client = receiving(command, tmp_path)
        client.communicate()
    subprocess.run([*command, "-C", "-"], cwd=tmp_path, check=True)
    assert files_of((tmp_path / "up.tar.gz").read_bytes()) == files_from_git(up.upstream, "main")


def test_a_browser_reports_the_failure(up, site, browser):
    with browser.new_context(ignore_https_errors=True) as context, up.broken():
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{site.url}/up/-/branches")
        page.locator(".download summary").first.click()
        with up.halted(), page.expect_download() as started:
            page.get_by_role("link", name="tar", exact=True).click()
        assert started.value.suggested_filename == "up-main.tar"
        assert started.value.failure()
