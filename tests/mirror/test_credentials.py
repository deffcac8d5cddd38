import stat

import pytest

from forge.config.settings import load_settings
from forge.git import ref_files
from forge.mirror import editing, registry
from forge.mirror.registry import Choices
from forge.store.folder import open_store
from forge.upstreams.address import parse_upstream
from tests.support.hosts import http_host, ssh_host
from tests.support.tools import processes_mentioning

SECRET = "DUMMY-s3cret"


@pytest.fixture
def host(tmp_path, upstream):
    with http_host(tmp_path) as host:
        host.password = SECRET
        yield host


def test_a_password_in_a_url_goes_to_one_private_file_and_nowhere_else(forge, host, upstream):
    in_arguments = []
    host.before = lambda _: in_arguments.extend(processes_mentioning(SECRET))
    said = forge.run("add", host.url.replace("//", f"//user:{SECRET}@") + "/up.git")
    upstream.commit()
    forge.run("sync")
    assert forge.served_refs("up") == upstream.refs()
    assert forge.mirrors()["up"]["private"]

    host.password = "changed"  # and the refusal repeats what it was sent
    said += forge.fail("sync") + forge.run("list") + forge.run("list", "--json")
    forge.run("edit", "up", "--public")
    with forge.serve() as server:
        said += server.fetch("/up/-/branches").text + server.fetch("/").text

    assert "refused ours" in said
    assert SECRET not in said + server.log.read_text()
    assert in_arguments == []
    [file] = forge.files_holding(SECRET)
    assert (file.parent.name, stat.S_IMODE(file.stat().st_mode)) == ("secrets", 0o600)
    forge.run("remove", "up")
    assert forge.files_holding(SECRET) == []


def test_tokens_come_from_a_variable_or_a_file(forge, host, tmp_path):
    url, file = f"{host.url}/up.git", tmp_path / "token"
    file.write_text(f"\ufeff{SECRET}\r\n")
    refusal = forge.fail("add", url)
    assert "wants a credential" in refusal
    assert "to log in, add --token-file FILE" in refusal
    assert "TOKEN is not set" in forge.fail("add", url, "--token-env", "TOKEN")
    forge.run("add", url, "--name=a", "--token-env", "TOKEN", TOKEN=SECRET)
    forge.run("add", url, "--name=b", "--token-file", file, "--public")
    forge.run("sync", TOKEN=SECRET)
    assert [mirror["private"] for mirror in forge.mirrors().values()] == [True, False]
    assert forge.files_holding(SECRET) == []


def test_a_token_given_in_place_of_its_variable_is_neither_stored_nor_echoed(forge, upstream):
    forge.run("add", upstream)
    assert SECRET not in forge.fail("edit", "up", "--token-env", SECRET)
    assert "no [credentials.typo]" in forge.fail("edit", "up", "--credential", "typo")
    assert forge.files_holding(SECRET) == []


def test_declaring_a_mirror_keeps_its_saved_password(forge, host):
    forge.run("add", host.url.replace("//", f"//user:{SECRET}@") + "/up.git")
    forge.configure(f'[[mirrors]]\nupstream = "{host.url}/up.git"')
    assert forge.run("sync") == ""


def test_one_named_credential_serves_many_mirrors(forge, host):
    entry = f'[[mirrors]]\nupstream = "{host.url}/up.git"\ncredential = "work"\nname = '
    credential = '[credentials.work]\nusername = "robot"\ntoken_env = "TOKEN"\n'
    forge.configure(f'{credential}{entry}"a"\n{entry}"b"\n')
    forge.run("sync", TOKEN=SECRET)
    assert set(host.logins) == {"", f"robot:{SECRET}"}
    assert [(m["state"], m["private"]) for m in forge.mirrors().values()] == [("ok", True)] * 2


def test_a_secret_is_not_sent_to_another_host(forge, host, tmp_path):
    forge.run("add", f"{host.url}/up.git", "--token-env", "TOKEN", TOKEN=SECRET)
    with http_host(tmp_path) as other:
        other.password = SECRET
        host.redirect_to = other.url
        forge.fail("sync", TOKEN=SECRET)
        forge.run("edit", "up", "--upstream", f"{other.url}/up.git")
        forge.fail("sync", TOKEN=SECRET)
    assert set(other.logins) == {""}
    assert forge.mirrors()["up"]["private"]


def test_the_users_own_logins_are_not_used_behind_their_back(forge, host, tmp_path):
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login user password {SECRET}\n")
    assert "wants a credential" in forge.fail("add", f"{host.url}/up.git", HOME=str(tmp_path))


def test_ssh_checks_the_host_key_and_uses_the_given_key(forge, upstream, tmp_path):
    with ssh_host(tmp_path) as sshd:
        url = f"ssh://{sshd.user}@127.0.0.1:{sshd.port}{upstream}"
        (tmp_path / "no_hosts").touch()

        def use(key, known_hosts):
            files = f'ssh_key = "{tmp_path / key}"\nknown_hosts = "{tmp_path / known_hosts}"'
            forge.configure(f"[credentials.deploy]\n{files}")
            return ("add", url, "--name=up", "--credential=deploy")

        assert "host key is unknown" in forge.fail(*use("client", "no_hosts"))
        assert "host key is unknown" in forge.fail(*use("client", "wrong_hosts"))
        assert "refused ours" in forge.fail(*use("stranger", "known_hosts"))
        forge.run(*use("client", "known_hosts"))

        ssh = f"ssh -p {sshd.port} -i {tmp_path}/client -oUserKnownHostsFile={tmp_path}/known_hosts"
        forge.run("add", f"{sshd.user}@127.0.0.1:{upstream}/", "--name=scp", GIT_SSH_COMMAND=ssh)
        upstream.commit()
        forge.run("sync", GIT_SSH_COMMAND=ssh)
    assert forge.served_refs("up") == forge.served_refs("scp") == upstream.refs()
    assert all(mirror["private"] for mirror in forge.mirrors().values())


@pytest.mark.parametrize("secret_in", ["the address", "forge.toml"])
def test_a_new_hosts_secret_never_goes_to_the_old_one(
    forge, host, tmp_path, monkeypatch, secret_in
):
    def declare(url, variable):
        credential = f'[credentials.work]\ntoken_env = "{variable}"\n'
        forge.configure(f'{credential}[[mirrors]]\nupstream = "{url}/up.git"\ncredential = "work"')

    def move():
        monkeypatch.undo()
        if secret_in == "forge.toml":
            declare(new.url, "NEW")
        else:
            address = parse_upstream(new.url.replace("//", "//user:NEW-secret@") + "/up.git")
            with open_store(load_settings(forge.data, {})) as store:
                editing.edit_mirror(store, registry.find_mirror(store, "up"), address, Choices())

    tokens = {"OLD": SECRET, "NEW": "NEW-secret"}
    if secret_in == "forge.toml":
        declare(host.url, "OLD")
    else:
        forge.run("add", host.url.replace("//", f"//user:{SECRET}@") + "/up.git")
    forge.run("sync", **tokens)
    with http_host(tmp_path) as new:
        new.password = "NEW-secret"
        # Between the sync's reading of the mirror's row and of its secret.
        monkeypatch.setattr(ref_files, "create_repository", lambda _: move())
        forge.fail("sync", **tokens)
        assert not any("NEW-secret" in login for login in host.logins)
        forge.run("sync", **tokens)
        assert not any(SECRET in login for login in new.logins)
