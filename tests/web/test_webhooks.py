import base64
import contextlib
import hmac
import json
import select
import threading
import time
from urllib.parse import urlencode

import pytest

from forge.config.settings import Settings
from forge.store.folder import open_store
from tests.support.clients import stalled
from tests.support.hosts import http_host
from tests.support.tools import wait_until

KEY = b"a key of twenty-four bytes"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
NEVER = 2**40


def hexdigest(body, secret=SECRET):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def standard_headers(body, key=KEY, age=0):
    timestamp = str(int(time.time()) - age)
    signature = base64.b64encode(hmac.digest(key, f"id1.{timestamp}.".encode() + body, "sha256"))
    offered = f"v1,b3RoZXI= v1,{signature.decode()}"
    return {"webhook-id": "id1", "webhook-timestamp": timestamp, "webhook-signature": offered}


@pytest.fixture(scope="module")
def receiver(module_forge):
    forge = module_forge
    upstreams = (
        "https://h.example/Team/App",
        "git@h.example:team/secret.git",
        "https://h.example/x/y",
    )
    entries = "".join(f'[[mirrors]]\nupstream = "{url}"\n' for url in upstreams)
    forge.configure(f'webhook_secret_file = "hook"\n{entries}')
    (forge.data / "hook").write_text(f"{SECRET}\n")
    with forge.serve() as server:

        def deliver(body, headers, url="/-/hooks"):
            forge.sql("UPDATE mirrors SET next_sync_at = ?", NEVER)
            response = server.post(url, content=body, headers=headers)
            due = forge.sql("SELECT name FROM mirrors WHERE next_sync_at < ?", NEVER)
            return response, [name for (name,) in due]

        yield deliver


GITHUB = json.dumps({"repository": {"clone_url": "https://h.example/team/app.git"}}).encode()
GITLAB = json.dumps({"project": {"git_ssh_url": "ssh://git@h.example:2222/team/app.git"}}).encode()
FORM = urlencode({"payload": GITHUB}).encode()
FORM_TYPE = {"Content-Type": "application/x-www-form-urlencoded"}


def test_each_senders_signature_makes_the_right_mirror_due(receiver):
    for body, headers in (
        (GITHUB, {"X-Hub-Signature-256": f"sha256={hexdigest(GITHUB)}"}),
        (FORM, {"X-Hub-Signature-256": f"sha256={hexdigest(FORM)}", **FORM_TYPE}),
        (GITHUB, {"X-Gitea-Signature": hexdigest(GITHUB)}),
        (GITLAB, {"X-Gitlab-Token": SECRET}),
        (GITLAB, standard_headers(GITLAB)),
    ):
        response, due = receiver(body, headers)
        assert (response.status_code, due) == (202, ["Team/App"])


def test_a_form_may_be_as_large_as_any_other_payload(receiver):
    payload = GITHUB[:-1] + b', "commits": [{"message": "%s"}]}' % (b"long " * 200_000)
    body = urlencode({"payload": payload}).encode()
    response, due = receiver(body, {"X-Gitlab-Token": SECRET, **FORM_TYPE})
    assert (response.status_code, due) == (202, ["Team/App"])


def test_a_wrong_or_missing_signature_does_nothing(receiver):
    for headers in (
        {},
        {"X-Hub-Signature-256": f"sha256={hexdigest(GITHUB, 'other')}"},
        {"X-Hub-Signature-256": f"sha256={hexdigest(GITLAB)}"},
        {"X-Gitea-Signature": "", "X-Hub-Signature-256": "sha256="},
        {"X-Gitlab-Token": b"caf\xe9"},
        standard_headers(GITHUB, key=b"other"),
        standard_headers(GITHUB, age=3600),
    ):
        response, due = receiver(GITHUB, headers)
        assert (response.status_code, due) == (401, [])


def test_a_private_mirror_is_synced_but_not_revealed(receiver):
    signed = {"X-Gitlab-Token": SECRET}
    private, due = receiver(b"", signed, "/-/hooks/team/secret")
    assert due == ["team/secret"]
    assert private.content == receiver(b"", signed, "/-/hooks/team/absent")[0].content


def test_a_malformed_payload_is_refused_with_its_cause(receiver):
    signed = {"X-Gitlab-Token": SECRET}
    for body, status, message in (
        (b"[]", 202, "accepted"),
        (b'{"repository": 1}', 202, "accepted"),
        (rb'{"repository": {"clone_url": "https://h.example/\u0000"}}', 202, "accepted"),
        (b"{", 400, "not valid JSON"),
        (b'{"a": "\xff"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "nested too deeply"),
        (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, 400, "nested too deeply"),
        (rb'{"repository": {"clone_url": "\ud800"}}', 400, "not valid Unicode"),
        (rb'{"project": {"web_url": "https://h.example/\udfff"}}', 400, "not valid Unicode"),
    ):
        response, due = receiver(body, signed)
        assert (response.status_code, due) == (status, [])
        assert message in response.json()["message"]
    elsewhere = GITHUB[:-1] + rb', "commits": [{"message": "\ud800"}]}'
    assert receiver(elsewhere, signed)[1] == ["Team/App"]


def test_pages_and_refusals_do_not_wait_for_the_databases_writer(forge, upstream):
    forge.run("add", upstream)
    pull, signed = "/api/v4/projects/up/mirror/pull", {"X-Gitlab-Token": SECRET}
    with (
        forge.serve(FORGE_WEBHOOK_SECRET=SECRET) as server,
        open_store(Settings(forge.data, forge.database_url)) as store,
        contextlib.ExitStack() as clients,
    ):
        with store.db.writing():
            waiting = [
                stalled(server.url + url, signed, b"{}") for url in [pull, "/-/hooks/up"] * 3
            ]
            for each in waiting:
                clients.callback(each.close)
            for url in [pull, "/-/hooks/up"] * 3:
                assert server.post(url, timeout=20).status_code == 401
            server.fetch("/-/healthz", timeout=20)
            assert server.names("/up/-/branches", timeout=20) == ["main"]
            assert not select.select([each.sock for each in waiting], [], [], 0)[0]
        assert [each.getresponse().status for each in waiting] == [200, 202] * 3
    assert forge.sql("SELECT sync_requests FROM mirrors") == [(6,)]


def test_without_a_secret_webhooks_are_off(server):
    assert server.post("/-/hooks/acme/odd", headers={"X-Gitlab-Token": ""}).status_code == 403


def test_a_burst_is_one_sync_and_a_push_during_it_is_not_missed(forge, upstream, tmp_path):
    fetching, proceed, listings = threading.Event(), threading.Event(), []

    def pause_the_fetch(body):
        listings.extend([body] * (b"ls-refs" in body))
        if b"command=fetch" in body:
            fetching.set()
            proceed.wait(60)

    with http_host(tmp_path) as host:
        forge.run("add", f"{host.url}/up.git")
        host.before = pause_the_fetch
        with forge.serve(sync=True, FORGE_WEBHOOK_SECRET=SECRET) as server:
            upstream.commit("first")
            for _ in range(20):
                server.post("/-/hooks/up", headers={"X-Gitlab-Token": SECRET})
            assert fetching.wait(60)
            upstream.commit("second")
            server.post("/-/hooks/up", headers={"X-Gitlab-Token": SECRET})
            proceed.set()
            wait_until(lambda: "second" in server.names("/up/-/branches/all"))
    assert len(listings) == 2
    assert forge.sql("SELECT next_sync_at - last_success_at > 3000 FROM mirrors") == [(1,)]
