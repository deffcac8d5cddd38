"""The commands, flags, settings, routes, API fields and metrics of each release still exist."""

import json
import tarfile
from types import SimpleNamespace

import pytest

from tests.releases import surface
from tests.releases.record import RECORDED
from tests.support.site import Forge

# Wrong results of a release. These commits use export-subst, so the address that their `Link`
# called immutable could give other files.
CORRECTED = {
    "/acme/lib/-/archive/main/lib-main.zip?ref_type=heads": {"link:"},
    "/acme/lib/archive/refs/heads/main.tar.gz": {"link:"},
    "/acme/lib/tarball": {"link:"},
    "/api/v4/projects/acme%2Flib/repository/archive": {"link:"},
}


@pytest.fixture(scope="module", params=sorted(file.stem for file in RECORDED.glob("*.json")))
def release(request, tmp_path_factory):
    """What it promised, and what today's forge answers on that release's data."""
    folder = tmp_path_factory.mktemp(request.param)
    with tarfile.open(RECORDED / f"{request.param}-backup.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    promised = json.loads((RECORDED / f"{request.param}.json").read_text())
    token = json.loads((folder / "facts.json").read_text())["tokens"]["all"]
    forge = Forge(folder / "data")
    forge.run("restore", folder / "backup")
    with forge.serve(**surface.SERVER_ENV) as server:
        answers = {each: surface.answer(server, each, token) for each in promised["answers"]}
        yield SimpleNamespace(promised=promised, answers=answers, forge=forge, server=server)


def test_commands_and_flags(release, forge):
    assert set(release.promised["commands"]) - set(surface.commands(forge)) == set()


def test_settings(release, forge):
    settings = release.promised["settings"]
    forge.configure("".join(f'{name} = "{default}"\n' for name, default in settings.items()))
    assert forge.mirrors() == {}
    forge.configure('no_such_setting = ""\n')
    assert "no_such_setting" in forge.fail("list")


def test_routes_with_their_headers_and_fields(release):
    lost = {
        request: missing
        for request, promised in release.promised["answers"].items()
        if (missing := set(promised.split()) - set(" ".join(release.answers[request]).split()))
    }
    assert lost == {request: CORRECTED[request] for request in CORRECTED.keys() & release.answers}


def test_metrics_and_the_access_log(release):
    assert set(release.promised["metrics"]) - set(surface.metrics(release.server)) == set()
    assert set(release.promised["access_log"]) <= set(surface.access_log_fields(release.forge))
