"""Equal bytes are kept once, for as long as any mirror holds them."""

import hashlib
import shutil

import pytest

from forge.files.folder import Files
from tests.support.site import Forge

URLS = ["/a/up/archive/v1.tar", "/b/up/archive/v1.tar"]


def kept(forge):
    return list(forge.data.glob("files/*/*"))


@pytest.fixture
def content(forge, upstream):
    """An archive that two mirrors keep, and that neither could build again."""
    upstream.commit(files={".gitattributes": "v export-subst\n", "v": "$Format:%D$"})
    upstream.git("tag", "v1")
    for name in ("a/up", "b/up"):
        forge.run("add", upstream, "--name", name)
    with forge.serve() as server:
        [content] = {server.fetch(url).content for url in URLS}
    upstream.commit()
    forge.run("sync")
    return content


def test_a_shared_file_goes_with_its_last_mirror(forge, content, tmp_path):
    [file] = kept(forge)
    assert file.name == hashlib.sha256(content).hexdigest()
    forge.run("backup", tmp_path / "backup")
    forge.run("remove", "a/up")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    restored.run("remove", "b/up")
    for site, url in ((forge, URLS[1]), (restored, URLS[0])):
        site.run("doctor")
        with site.serve() as server:
            assert server.fetch(url).content == content
            metrics = server.fetch("/-/metrics").text
            assert f"forge_kept_files_bytes {len(content)}.0" in metrics
    forge.run("remove", "b/up")
    assert kept(forge) == []


@pytest.mark.sqlite
def test_files_outlive_the_loss_of_the_database(forge, content, upstream):
    for file in forge.data.glob("forge.db*"):
        file.unlink()
    forge.run("add", upstream)
    forge.run("remove", "up")
    [file] = kept(forge)
    assert f"{file.name}: it belongs to no mirror" in forge.attempt("doctor").stdout


def test_archives_of_format_3_are_moved_in_even_if_that_is_cut_off(forge, content, monkeypatch):
    old = forge.data / "archives"
    old.mkdir()
    for row in forge.sql("SELECT mirror_id, commit_id, key FROM checksums"):
        (old / "{}-{}-{}.tar".format(*row)).write_bytes(content)
        (old / "{}-{}-{}.tar.part".format(*row)).write_bytes(content[:9])
    stranger = old / f"99-{'a' * 40}-{'b' * 32}.tar"
    stranger.write_bytes(b"of a mirror that the database does not know")
    shutil.rmtree(forge.data / "files")
    forge.sql("DELETE FROM kept_files")
    forge.sql("UPDATE checksums SET kept = ?", False)
    with monkeypatch.context() as patch:
        patch.setattr(Files, "move_in", lambda *_: (old / "no such file").stat())
        forge.fail("list")
    with forge.serve() as server:
        assert [server.fetch(url).content for url in URLS] == [content, content]
    assert (len(kept(forge)), list(old.iterdir())) == (1, [stranger])
    assert f"{stranger.name}: it belongs to no mirror" in forge.attempt("doctor").stdout
    stranger.unlink()
    forge.run("doctor")
    assert not old.exists()
