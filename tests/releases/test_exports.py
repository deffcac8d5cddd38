"""Exports that earlier commits wrote are imported whole, and give the same archives."""

import hashlib
import json
import tarfile

import pytest

from tests.releases.record import RECORDED

EXPORTS = sorted(RECORDED.glob("*-exports.tar.xz"))


def test_there_is_one():
    assert EXPORTS


@pytest.mark.parametrize("recording", EXPORTS, ids=lambda path: path.name)
def test_a_full_export_and_the_one_after_it(forge, tmp_path, recording):
    with tarfile.open(recording) as archive:
        archive.extractall(tmp_path, filter="tar")
    facts = json.loads((tmp_path / "facts.json").read_text())
    for week in ("week1", "week2"):
        forge.run("import", tmp_path / week)
    assert {name: forge.repository(name).refs() for name in forge.mirrors()} == facts["refs"]
    assert [pin["url"] for pin in json.loads(forge.run("pin", "--list", "--json"))] == facts["pins"]
    token = ("", forge.run("token", "create", "reader", "--all").strip())
    with forge.serve() as server:
        for url, sha256 in facts["archives"].items():
            answer = server.fetch(f"{url}{'&' if '?' in url else '?'}sha256={sha256}", auth=token)
            assert hashlib.sha256(answer.content).hexdigest() == sha256
        assert "As promised" in server.fetch("/acme/lib/pull/1").text
    forge.run("doctor")
