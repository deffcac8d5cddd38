import codecs

import pytest

from tests.support.repos import Repo


def test_the_file_adds_and_changes_mirrors_but_never_removes_them(forge, upstream):
    upstream.commit("other")
    entry = f'# Ours\n\n[[mirrors]]\nupstream = " {upstream}/ "\nname = "team/app"\n'
    options = 'description = "应用"\ninterval = "15m"\nbranches = ["main"]\n'
    forge.configure(codecs.BOM_UTF8 + (entry + options).replace("\n", "\r\n").encode())
    forge.run("sync", "--due")
    mirror = forge.mirrors()["team/app"]
    assert (mirror["description"], mirror["interval"], mirror["branches"]) == ("应用", 900, 1)
    for command in (["remove"], ["edit", "--interval=1h"]):
        assert "declared in" in forge.fail(*command, "team/app")

    forge.configure(entry)
    forge.run("sync", "--due")
    assert forge.served_refs("team/app") == upstream.refs()

    forge.configure("")
    forge.run("sync")
    assert forge.served_refs("team/app") == upstream.refs()


def test_a_declared_mirror_that_fails_stays_and_has_a_page(forge, tmp_path):
    forge.configure(f'[[mirrors]]\nupstream = "{tmp_path}/later.git"\n')
    with forge.serve() as server:
        assert "Not synced yet" in server.page("/later/-/branches").text
        server.fetch(f"/later/archive/{'a' * 40}.zip", 404)
        forge.fail("sync")
        Repo(tmp_path / "later.git").commit()
        forge.run("sync")
        assert server.names("/later/-/branches") == ["main"]


def test_leaving_a_line_out_never_makes_a_mirror_public(forge, upstream):
    entry = f'[[mirrors]]\nupstream = "{upstream}"\n'
    for line, private in (("private = true", True), ("", True), ("private = false", False)):
        forge.configure(entry + line)
        assert forge.mirrors()["up"]["private"] == private


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[mirrors]\nupstream = "/a"', "start each mirror with a line [[mirrors]]"),
        ('[[mirrors]]\nname = "a"', "mirror 1: the key 'upstream' is missing"),
        ('[[mirrors]]\nupstream = "/a"\nintervall = "1h"', "did you mean 'interval'"),
        ('[[mirrors]]\nupstream = "/a"\ninterval = 5', "mirror 1, key 'interval': expected"),
        ('[[mirrors]]\nupstream = "/a"\n[[mirrors]]\nupstream = "/b/A"', "mirror 2: the name 'A'"),
        ('[[mirrors]]\nupstream = "/a"\nname = "../a"', "mirror 1: '../a' cannot be"),
        ('[[mirrors]]\nupstream = "/a"\ncredential = "x"', "key 'credential': no such"),
        ('[credentials.x]\ntoken = "abc"', "[credentials.x]: unknown key 'token'"),
        ('[[mirrors]]\nupstream = "/a"\ncache_size = "1G"', "move it above the first table"),
        ('[[mirrors]]\nupstream="/a"\n[[mirrors]]\nupstream="/b"\nname="up/tree"', "would collide"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_and_stops_no_existing_mirror(forge, upstream, content, message):
    forge.run("add", upstream)
    upstream.commit()
    forge.configure(content)
    assert message in forge.fail("sync")
    assert forge.served_refs("up") == upstream.refs()
    assert forge.sql("SELECT name FROM mirrors") == [("up",)]
    assert str(upstream) in forge.attempt("list").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_addresses(forge, upstream, tmp_path, encoding):
    Repo(tmp_path / "second.git").commit()
    lines = ["# Ours", "", f"  {upstream}  # first", "second.git", f"file://{upstream}/", "gone"]
    listing = tmp_path / "list.txt"
    listing.write_bytes("\r\n".join(lines).encode(encoding))
    for _ in range(2):
        errors = forge.fail("add", "--from", listing).splitlines()
        assert len(errors) == 1
        assert "list.txt, line 6: cannot add" in errors[0]
        assert list(forge.mirrors()) == ["second", "up"]


@pytest.mark.parametrize("text", ["", "# o/r: its host is unknown\n\n"])
def test_a_list_with_no_address_is_no_failure(forge, tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    assert "nothing to add" in forge.run("add", "--from", tmp_path / "list.txt")


def test_a_malformed_line_refuses_the_list_before_anything_is_fetched(forge, upstream, tmp_path):
    (tmp_path / "list.txt").write_text(f"{upstream}\nfile:///a file:///b\n")
    assert "line 2: expected one address" in forge.fail("add", "--from", tmp_path / "list.txt")
    assert forge.mirrors() == {}
