"""`git-lfs-authenticate` behind a real sshd."""

import json

import pytest

from forge.base.errors import Cause, SyncError
from forge.git.transport import Login
from forge.records.addresses import split_address
from forge.upstreams.lfs.actions import Action
from forge.upstreams.lfs.servers import default_server
from forge.upstreams.lfs.ssh import authenticate
from tests.support.hosts import ssh_host

GAME = "team/game"


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sshd")
    with ssh_host(folder) as sshd:
        key = folder / "client.pub"
        command = rf"PATH={folder}:$PATH; eval \"$SSH_ORIGINAL_COMMAND\""
        key.write_text(f'command="{command}" {key.read_text()}')
        sshd.url = f"ssh://{sshd.user}@127.0.0.1:{sshd.port}"
        yield sshd


def install(sshd, script):
    """The command then notes its arguments in `calls`."""
    program, calls = sshd.folder / "git-lfs-authenticate", sshd.folder / "calls"
    program.write_text(f'#!/bin/sh\necho "$1|$2" >> {calls}\n{script}\n')
    program.chmod(0o755)
    calls.write_text("")
    return calls


def ask(sshd, url=None, key="client", known_hosts="known_hosts"):
    address = split_address(url or f"{sshd.url}/o/r.git")
    login = Login(ssh_key=sshd.folder / key, known_hosts=sshd.folder / known_hosts)
    return authenticate(address, login, default_server(address).address)


def test_the_key_earns_a_header_which_is_renewed_when_refused(forge, host, sshd, fetch):
    host.password, repo = "unknown to the mirror", host.repo(GAME)
    grant = {"href": f"{host.url}/team/game.git/info/lfs"}
    grant["header"] = {"Authorization": host.ssh_grant}
    calls = install(sshd, f"echo '{json.dumps(grant)}'")
    files = f'ssh_key = "{sshd.folder}/client"\nknown_hosts = "{sshd.folder}/known_hosts"'
    forge.configure(f"[credentials.deploy]\n{files}")
    forge.run("add", f"{sshd.url}{repo}", "--name=game", "--credential=deploy")

    host.next_answers = [(413, {}), (401, {})]
    assert fetch(host.add(GAME, b"a"), host.add(GAME, b"b")) == [None] * 2
    assert calls.read_text() == f"{repo}|download\n" * 2

    host.refusal = 403, f"{host.ssh_grant.split()[1]} is revoked"
    with pytest.raises(SyncError, match=r"403: \*\*\* is revoked"):
        fetch(host.add(GAME, b"c"))


def test_the_path_stays_one_argument(sshd, monkeypatch):
    calls = install(sshd, """echo '{"header": {"A": "b"}}'""")
    granted = ask(sshd, f"{sshd.url}/~me/a%20b;$(c)'.git")
    assert (granted.address.origin, granted.headers) == ("https://127.0.0.1", {"a": "b"})
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -p {sshd.port}")
    ask(sshd, f"{sshd.user}@127.0.0.1:o/r.git")
    assert calls.read_text() == "~me/a b;$(c)'.git|download\no/r.git|download\n"


@pytest.mark.parametrize(
    "script", ["exit 127", "echo 'fatal: Gerrit: git-lfs-authenticate: not found' >&2; exit 1"]
)
def test_a_host_without_the_command_leaves_the_default(sshd, script):
    install(sshd, script)
    assert ask(sshd) == Action(default_server(split_address("https://127.0.0.1/o/r")).address)


@pytest.mark.parametrize(
    ("script", "cause", "words"),
    [
        ("echo 'LFS is off' >&2; exit 1", Cause.OTHER, "refused git-lfs-authenticate .LFS is off"),
        ("echo 'over its data quota' >&2; exit 1", Cause.QUOTA, "quota is spent"),
        ("echo s3cret", Cause.OTHER, "not a JSON object$"),
        ("yes", Cause.OTHER, "over 64 KiB"),
        ("""echo '{"href": "file:///s3cret"}'""", Cause.OTHER, "href is refused"),
    ],
)
def test_any_other_failure_is_final(sshd, script, cause, words):
    install(sshd, script)
    with pytest.raises(SyncError, match=words) as caught:
        ask(sshd)
    assert caught.value.cause is cause
    assert "s3cret" not in str(caught.value)


def test_keys_are_checked_as_for_git(sshd):
    calls = install(sshd, "echo {}")
    with pytest.raises(SyncError, match="host key is unknown"):
        ask(sshd, known_hosts="wrong_hosts")
    with pytest.raises(SyncError, match="refused ours"):
        ask(sshd, key="stranger")
    assert not calls.read_text()
