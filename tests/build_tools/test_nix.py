"""Nix fetches a flake with the hash of the upstream's archive."""

import json

import pytest

from tests.build_tools.manual import GITHUB_HOSTS, HOST
from tests.support.tools import need


@pytest.mark.parametrize("flake", ["github:acme/demo/v1.0.0", f"gitlab:acme/demo?host={HOST}"])
def test_nix(machine, site, flake):
    if flake.startswith("github:"):
        machine.proxy.routes |= {(host, 443): site.port for host in GITHUB_HOSTS}
    (machine.work / "registry.json").write_text('{"version": 2, "flakes": []}')
    machine.env["NIX_CONFIG"] = (
        f"experimental-features = nix-command flakes\nstore = {machine.home}/store\n"
        f"flake-registry = {machine.work}/registry.json\nsubstituters =\nbuild-users-group =\n"
    )
    (machine.work / "demo.tar.gz").write_bytes(site.files["archive/refs/tags/v1.0.0.tar.gz"])
    machine.run("tar", "xf", "demo.tar.gz")
    pinned = machine.run(need("nix"), "hash", "path", "demo-1.0.0").strip()
    fetched = json.loads(machine.run(need("nix"), "flake", "prefetch", "--json", flake))
    assert fetched["hash"] == pinned
