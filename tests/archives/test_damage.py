"""An archive that has gone bad on the disk is built again or refused, and never served."""

import hashlib
import shutil

import pytest

from tests.support.damage import cut, overwrite, rot

TAG = "/up/-/archive/v1/up-v1.tar"


@pytest.fixture
def substituting(forge, upstream):
    upstream.commit(files={".gitattributes": "v export-subst\n", "v": "$Format:%D$"})
    upstream.git("tag", "v1")
    forge.run("add", upstream)


def checksums(forge):
    return forge.sql("SELECT first_sha256, sha256, size FROM checksums")


@pytest.mark.parametrize("harm", [cut, overwrite])
@pytest.mark.parametrize("url", [TAG, "/up/archive/main.zip", "/up/-/commit/main.patch"])
def test_a_cached_file_is_built_again(forge, builds, url, harm):
    plain = {"Accept-Encoding": "identity"}
    with forge.serve() as server:
        whole, recorded = server.fetch(url, headers=plain).content, checksums(forge)
        harm(*forge.cached())
        assert server.fetch(url, headers=plain).content == whole
        if "archive" in url:
            harm(*forge.cached())
            assert server.fetch(f"{url}.sha256").text[:64] == hashlib.sha256(whole).hexdigest()
    assert checksums(forge) == recorded


def test_one_cached_file_cannot_pass_for_another(forge, builds):
    with forge.serve() as server:
        whole = server.fetch(TAG).content
        server.fetch("/up/archive/v1.zip")
        tar, other = sorted(forge.cached(), key=lambda file: file.suffix)
        shutil.copy2(other, tar)
        assert server.fetch(TAG).content == whole


def test_doctor_finds_what_the_disk_did_to_a_cached_file(forge, builds):
    with forge.serve() as server:
        whole = server.fetch(TAG).content
        [file] = forge.cached()
        rot(file)
        report = forge.attempt("doctor")
        assert (report.exit_code, f"{file} was damaged" in report.stdout) == (1, True)
        assert server.fetch(TAG).content == whole
    forge.run("doctor")


def test_a_cached_file_whose_checksum_is_not_on_record_is_built_again(forge, builds):
    with forge.serve(PATH=builds.path) as server:
        server.fetch(TAG)
        recorded = checksums(forge)
        forge.sql("DELETE FROM checksums")
        server.fetch(TAG)
    assert (checksums(forge), builds.count) == (recorded, 2)


@pytest.mark.parametrize("harm", [cut, overwrite, rot, lambda path: path.unlink()])
def test_a_kept_archive_is_built_again_while_that_gives_its_bytes(
    forge, substituting, tmp_path, harm
):
    with forge.serve() as server:
        whole = server.fetch(TAG).content
        assert server.fetch(TAG).content == whole
        [file] = forge.data.glob("files/*/*")
        harm(file)
        for command in (("doctor",), ("backup", tmp_path / "backup")):
            report = forge.attempt(*command)
            assert report.exit_code == 1
            assert f"{file.relative_to(forge.data)}, which is up-v1.tar, is " in report.output
        assert server.fetch(TAG).content == whole == file.read_bytes()
    forge.run("doctor")


@pytest.mark.parametrize("harm", [cut, overwrite])
def test_a_kept_archive_that_cannot_be_built_again_is_refused(forge, upstream, substituting, harm):
    with forge.serve() as server:
        whole, recorded = server.fetch(TAG).content, checksums(forge)
        upstream.commit()
        forge.run("sync")
        [file] = forge.data.glob("files/*/*")
        harm(file)
        server.fetch(TAG, 500)
        server.fetch(f"{TAG}.sha256", 500)
        assert "Repr-Digest" not in server.head(TAG).headers
        assert f"{file} is damaged" in server.log.read_text()
        assert checksums(forge) == recorded
        assert forge.attempt("doctor", "--quick").exit_code == (harm is cut)
        file.write_bytes(whole)
        assert server.fetch(TAG).content == whole


@pytest.mark.parametrize("then", ["restore and download", "restore and check", "accept"])
def test_a_checksum_that_changed_after_a_loss(forge, upstream, substituting, then):
    with forge.serve() as server:
        first = server.fetch(TAG).content
        upstream.commit()
        forge.run("sync")
        [file] = forge.data.glob("files/*/*")
        file.unlink()
        second = server.fetch(TAG).content
        assert second != first
        assert "--accept-checksums" in forge.attempt("doctor").stdout
        if then == "accept":
            forge.run("doctor", "--accept-checksums")
        else:
            file.write_bytes(first)
        if then == "restore and check":
            forge.run("doctor")
        assert server.fetch(TAG).content == (second if then == "accept" else first)
    forge.run("doctor")
