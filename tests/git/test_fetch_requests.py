"""Which requests to `git upload-pack` count as the same."""

import pytest

from forge.git import upload_pack
from forge.git.fetch_requests import read_request
from tests.support.fetches import packets

A, B, C = "a" * 40, "b" * 40, "c" * 40


def version_0(capabilities="thin-pack ofs-delta", wants=(A, B), more=(), haves=(C, A), end="done"):
    lines = [f"want {wants[0]} {capabilities}", *(f"want {each}" for each in wants[1:]), *more]
    return read_request("", packets(*lines, 0, *(f"have {each}" for each in haves), end))


def version_2(*arguments, client=("agent=git/2.39",), command="fetch"):
    return read_request("version=2", packets(f"command={command}", *client, 1, *arguments, 0))


def test_the_client_and_the_order_do_not_count():
    other = version_0("agent=x ofs-delta session-id=7 thin-pack", wants=(B, A), haves=(A, C))
    assert other.digest == version_0().digest
    assert other.body == version_0("ofs-delta thin-pack", wants=(B, A), haves=(A, C)).body
    other = version_2(f"want {B}", "done", f"want {A}", client=("session-id=7", "agent=x"))
    assert other.digest == version_2(f"want {A}", f"want {B}", "done").digest
    assert other.body == packets("command=fetch", 1, f"want {B}", "done", f"want {A}", 0)


def test_everything_else_counts():
    more = ["deepen 1", "deepen 2", "deepen-since 1", "deepen-not v1", f"shallow {C}"]
    more += ["filter blob:none", "filter tree:0", f"want {C}"]
    flags = ["thin-pack", "ofs-delta", "include-tag", "no-progress", "deepen-relative", "done"]
    requests = [
        read_request("", None),
        read_request("version=1", None),
        read_request("version=2", None),
        version_0(),
        version_0(end=0),
        version_0(haves=()),
        *(version_0(more=[line]) for line in more),
        *(version_0(flag) for flag in (*flags, "side-band-64k", "no-done")),
        *(version_2(f"want {A}", line) for line in (*more, *flags, f"have {C}")),
        version_2(f"want {A}", "done", client=["object-format=sha256"]),
        version_2("ref-prefix a", command="ls-refs"),
        version_2("ref-prefix b", command="ls-refs"),
    ]
    assert len({request.digest for request in requests} - {None}) == len(requests)


@pytest.mark.parametrize(
    "body",
    [
        b"nonsense",
        b"0032want",
        b"0002",
        packets(f"want {A}", "deepen 1", "deepen 2", 0, "done"),
        packets(f"want {A}", 0, "done", f"have {B}"),
        packets(f"want {A}", 0, "done\0", f"have {B}"),
    ],
)
def test_what_is_malformed_or_depends_on_order_is_passed_on_unshared(body):
    assert read_request("", body)[1:3] == (body, None)


def test_only_a_request_for_all_history_is_worth_the_bitmaps():
    assert version_0(haves=()).is_for_all_history
    assert version_2(f"want {A}", "filter blob:none", "done").is_for_all_history
    for line in (f"have {B}", "deepen 1", "deepen-since 1", f"shallow {B}"):
        assert not version_2(f"want {A}", line, "done").is_for_all_history


def test_the_state_follows_refs_that_were_remembered(upstream, monkeypatch):
    monkeypatch.setattr(upload_pack, "_SETTLED_SECONDS", 0)
    upstream.git("pack-refs", "--all")
    before = upload_pack.state_digest(upstream.path)
    assert upload_pack.state_digest(upstream.path) == before
    upstream.commit()
    upstream.git("pack-refs", "--all")
    assert upload_pack.state_digest(upstream.path) != before
