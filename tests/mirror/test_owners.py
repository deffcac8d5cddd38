"""Following an organisation, group or user."""

import json
import shutil
import threading

import pytest

from forge.base.errors import InvalidInputError
from forge.upstreams import owner_listing
from forge.upstreams.owners import parse_owner
from tests.cli.test_imports import imported_by
from tests.jobs.runners import running
from tests.support.hosts import free_port, http_host
from tests.support.owner_hosts import TOKEN, OwnerHost
from tests.support.site import Forge
from tests.support.tools import wait_until


@pytest.fixture
def host(tmp_path):
    with http_host(tmp_path / "host", kind=OwnerHost) as host:
        yield host


@pytest.fixture
def login(tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    return "--token-file", tmp_path / "token"


def cron(forge):
    forge.sql("UPDATE owners SET due_at = 1")
    return forge.attempt("sync", "--due")


def owners(forge):
    return json.loads(forge.run("owners", "--json"))


def field(forge, name):
    return {key: mirror[name] for key, mirror in forge.mirrors().items()}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("github.com/madler/", "https://github.com/madler"),
        ("https://www.github.com/madler?tab=repositories", "https://github.com/madler"),
        ("https://github.com/orgs/ROCm/repositories?type=all", "https://github.com/ROCm"),
        ("https://gitlab.com/groups/a/b/-/shared", "https://gitlab.com/a/b"),
        ("https://gitlab.com/users/someone/projects", "https://gitlab.com/someone"),
        ("https://codeberg.org/org/team/dashboard", "https://codeberg.org/team"),
        ("gitlab.com/org/sub", "https://gitlab.com/org/sub"),
        ("gitlab.com/groups/a/archive", "https://gitlab.com/a/archive"),
        ("gitlab.com/a/b/releases/-/issues", "https://gitlab.com/a/b/releases"),
    ],
)
def test_addresses_as_people_paste_them(typed, meant):
    assert parse_owner(typed)[0].url == meant


def test_a_pasted_page_of_a_site_below_a_path():
    address, kind = parse_owner("h.example/git/groups/a/b", None, "https://h.example/git/api/v4")
    assert (address.url, kind) == ("https://h.example/git/a/b", "gitlab")


@pytest.mark.parametrize(
    "typed",
    [
        "https://h.example/",
        "git@h.example:a",
        "/tmp",
        "https://t@h.example/a",
        "http://h/a/..",
        "github.com/org/repo",
        "github.com/o/r/tree/main",
    ],
)
def test_what_is_no_owners_address(typed):
    with pytest.raises(InvalidInputError):
        parse_owner(typed, "github")


@pytest.mark.parametrize("is_user", [False, True])
@pytest.mark.parametrize("flavour", ["github", "gitlab", "gitea"])
def test_each_host_is_listed(forge, host, login, flavour, is_user):
    host.flavour, host.is_user = flavour, is_user
    host.list_only("acme/fork", fork=True)
    host.list_only("acme/Test-1")
    host.create("acme/old", archived=True)
    host.create("acme/secret", private=True)
    forge.run("add", *host.options, *login, "--exclude", "test-*", "--freeze-tags", "--public")
    assert field(forge, "private") == {"acme/old": False, "acme/secret": True}
    assert all(field(forge, "freeze_tags").values())
    assert not forge.files_holding(TOKEN)


def test_subgroups_and_choices(forge, host):
    host.flavour, host.owner = "gitlab", "acme/libs"
    host.create("acme/libs/deep/a", fork=True)
    host.list_only("acme/libs/deep/old", archived=True)
    host.list_only("acme/libs/b")
    host.list_only("acme/libs/deep/tracker", gitlab={"repository_access_level": "disabled"})
    host.list_only("acme/libs/deep/c-deleted-7", gitlab={"marked_for_deletion_on": "2026-01-01"})
    said = forge.run("add", *host.options, "--include", "deep/*", "--forks", "--no-archived")
    assert "2 left out" in said
    assert field(forge, "owner") == {"acme/libs/deep/a": f"{host.url}/acme/libs"}


def test_cron_adds_new_ones_and_is_idle_until_then(forge, host):
    assert "lists no repository" in forge.run("add", *host.options)
    host.create("acme/new")
    host.asked.clear()
    modules = imported_by(forge, "sync", "--due")
    assert not host.asked
    assert not modules & {"httpx", "pygit2", "forge.mirror.sync"}
    assert cron(forge).output == ""
    assert field(forge, "state") == {"acme/new": "ok"}


def test_a_rename_gains_an_alias_even_if_the_old_name_is_reused(forge, host):
    host.create("acme/a")
    forge.run("add", *host.options)
    first = forge.served_refs("acme/a")
    host.rename("acme/a", "acme/b")
    host.create("acme/a")
    assert cron(forge).exit_code == 0
    forge.run("sync")
    assert field(forge, "aliases") == {"acme/a": ["acme/b"], "127.0.0.1/acme/a": []}
    assert forge.served_refs("acme/a") == first != forge.served_refs("127.0.0.1/acme/a")


@pytest.mark.parametrize("how", ["deleted", "handed over"])
def test_a_former_address_is_given_to_a_new_repository(forge, host, how):
    host.create("acme/a")
    forge.run("add", *host.options)
    if how == "deleted":
        host.rename("acme/a", "acme/b")
        cron(forge)
    else:
        (host.root / "other").mkdir()
        host.rename("acme/a", "other/a")
        host.owner = "other"
        forge.run("add", *host.options)
        host.owner = "acme"
    host.listed.clear()
    new = host.create("acme/a")
    cron(forge)
    assert forge.served_refs("127.0.0.1/acme/a") == new.refs() != forge.served_refs("acme/a")


def test_only_a_whole_listing_marks_what_vanished(forge, host):
    for name in "abcd":
        host.create(f"acme/{name}")
    forge.run("add", *host.options)
    gone = host.listed.pop("acme/a")
    for fault in ((503, {}, {}), (404, {}, {}), (200, {}, {}), (200, {}, [{"full_name": "x"}])):
        host.fault = lambda query, fault=fault: "page" in query and fault
        assert cron(forge).exit_code == 1
        assert not any(field(forge, "vanished_at").values())
    assert owners(forge)[0]["state"] == "failing"

    host.fault = lambda _: None
    assert "acme/a is no longer listed" in cron(forge).stderr
    assert cron(forge).stderr == ""
    assert [name for name, at in field(forge, "vanished_at").items() if at] == ["acme/a"]
    assert "vanished from" in forge.run("list")
    host.listed["acme/a"] = gone
    cron(forge)
    assert not any(field(forge, "vanished_at").values())


@pytest.mark.parametrize("is_new_repository", [False, True])
def test_one_that_turns_private(forge, host, login, is_new_repository):
    repo = host.create("acme/a")
    forge.run("add", *host.options, *login)
    host.listed["acme/a"] |= {"private": True, "id": 1 + is_new_repository}
    cron(forge)
    tip = repo.commit()
    forge.run("sync")
    assert field(forge, "private") == {"acme/a": True}
    assert forge.served_refs("acme/a") == {"refs/heads/main": tip}
    assert field(forge, "vanished_at") == {"acme/a": None}


def test_an_adopted_mirror_of_a_private_repository(forge, host, login):
    """One that has a login was made public on purpose."""
    for name, options in (("acme/a", ()), ("acme/b", (*login, "--public"))):
        host.create(name)
        forge.run("add", f"{host.url}/{name}.git", *options)
        host.listed[name]["private"] = True
    forge.run("add", *host.options, *login)
    forge.run("sync")
    assert field(forge, "private") == {"acme/a": True, "acme/b": False}


def test_a_new_token_reaches_the_mirrors_and_a_wrong_one_changes_nothing(forge, host, login):
    host.create("acme/a", private=True)
    forge.run("add", *host.options, *login, "--exclude", "x")
    [before] = owners(forge)
    said = forge.fail("add", *host.options, "--token-env", "NEW", NEW="wrong")
    assert "the token is wrong or has expired" in said
    [after] = owners(forge)
    assert after | {"next_listing_at": None} == before | {"next_listing_at": None}

    login[1].unlink()
    forge.run("add", *host.options, "--token-env", "NEW", NEW=TOKEN)
    forge.run("sync", NEW=TOKEN)


def test_a_declared_owners_credential_may_be_renamed(forge, host, login):
    host.create("acme/a", private=True)
    for name in ("first", "second"):
        forge.configure(
            f'[credentials.{name}]\ntoken_file = "{login[1]}"\n'
            f'[[owners]]\nurl = "{host.url}/acme"\napi = "github"\ncredential = "{name}"\n'
        )
        forge.run("sync")
    assert field(forge, "state") == {"acme/a": "ok"}


def test_an_owners_old_host_does_not_get_the_token_of_its_new_one(forge, host, login, tmp_path):
    host.create("acme/a", private=True)
    (tmp_path / "new").write_text("for-the-new-host")
    new_host = f"http://localhost:{free_port()}"
    for url, file in ((host.url, login[1]), (new_host, tmp_path / "new")):
        forge.configure(
            f'[credentials.bot]\ntoken_file = "{file}"\n'
            f'[[owners]]\nurl = "{url}/acme"\napi = "github"\ncredential = "bot"\n'
        )
        forge.attempt("sync")
    assert forge.sql("SELECT name, credential FROM mirrors") == [("acme/a", None)]
    assert field(forge, "private") == {"acme/a": True}


def test_a_repository_whose_path_is_no_name_is_adopted_under_another(forge, host):
    host.create("acme/-a")
    assert "--name NAME" in forge.fail("add", *host.options)
    forge.run("add", f"{host.url}/acme/-a.git", "--name", "acme/a")
    forge.run("add", *host.options)
    assert field(forge, "owner") == {"acme/a": f"{host.url}/acme"}


@pytest.mark.parametrize(("flavour", "path"), [("github", "nobody"), ("gitlab", "acme/project")])
def test_an_unknown_owner(forge, host, flavour, path):
    host.flavour = flavour
    said = forge.fail("add", "--owner", f"{host.url}/{path}", "--api", flavour)
    assert f"knows no organisation, group or user named {path};" in said


def test_a_worker_on_postgresql_follows_an_owner(migrated_database_url, host, tmp_path):
    site = Forge(tmp_path / "site", migrated_database_url)
    site.run("add", *host.options)
    host.create("acme/new")
    site.sql("UPDATE owners SET due_at = 1")
    with running(site, "worker"):
        wait_until(lambda: field(site, "owner") == {"acme/new": f"{host.url}/acme"})


def test_adopting_removing_and_unfollowing(forge, host):
    host.create("acme/a")
    host.create("acme/b")
    forge.run("add", f"{host.url}/acme/a.git", "--name", "mine")
    forge.run("add", *host.options, "--freeze-tags")
    assert field(forge, "freeze_tags") == {"mine": False, "acme/b": True}

    forge.run("remove", "acme/b")
    forge.run("add", *host.options, "--lfs")
    assert field(forge, "lfs") == {"mine": False}
    assert "removed: acme/b" in forge.run("owners")
    forge.run("add", f"{host.url}/acme/b.git")
    cron(forge)
    assert [each["state"] for each in owners(forge)[0]["repositories"]] == ["ok", "ok"]

    forge.run("remove", "--owner", f"{host.url}/ACME/")
    assert (owners(forge), field(forge, "owner")) == ([], {"mine": None, "acme/b": None})
    assert "is not followed" in forge.fail("remove", "--owner", f"{host.url}/acme")


def test_bad_entries_stop_no_other_and_lead_nowhere(forge, host, login, tmp_path):
    with http_host(tmp_path) as elsewhere:
        for path in ("acme/../up", "other/x", "acme/a b", "acme/broken"):
            host.list_only(path)
        host.create("acme/good", clone_url=f"{elsewhere.url}/x.git")
        assert forge.fail("add", *host.options, *login).count("cannot follow") == 4
        assert not elsewhere.logins
    assert set(host.fetched) == {"acme/broken", "acme/good"}
    assert owners(forge)[0]["last_error"].endswith("(and 3 more)")
    shutil.copytree(host.root / "acme/good.git", host.root / "acme/broken.git")
    assert cron(forge).stderr == ""
    assert set(forge.mirrors()) == {"acme/broken", "acme/good"}


def test_cron_fails_when_it_reports_a_repository_that_cannot_be_added(forge, host):
    forge.run("add", *host.options)
    host.list_only("acme/broken")
    first, second = cron(forge), cron(forge)
    assert "cannot follow acme/broken" in first.stderr
    assert (first.exit_code, second.exit_code, second.output) == (1, 0, "")


def test_the_token_stays_and_paging_ends(forge, host, login, tmp_path, monkeypatch):
    with http_host(tmp_path) as elsewhere:
        host.fault = lambda _: (302, {"Location": f"{elsewhere.url}/api"}, {})
        assert "another host" in forge.fail("add", *host.options, *login)
        link = f'<{elsewhere.url}/api/v3/x?page=%d>; rel="next"'
        host.fault = lambda _: (200, {"Link": link % 2}, [])
        assert "loop" in forge.fail("add", *host.options, *login)
        monkeypatch.setattr(owner_listing, "MAX_PAGES", 3)
        host.fault = lambda _: (200, {"Link": link % len(host.asked)}, [])
        assert "over the limit" in forge.fail("add", *host.options, *login)
        assert not elsewhere.logins
    assert owners(forge) == []


def test_a_spent_rate_limit_is_waited_for(forge, host):
    forge.run("add", *host.options)
    host.fault = lambda _: (429, {"Retry-After": 900}, {})
    assert "rate limit" in cron(forge).stderr
    assert forge.sql("SELECT due_at FROM owners") == forge.sql(
        "SELECT paused_until FROM api_budgets"
    )
    host.asked.clear()
    cron(forge)
    assert not host.asked


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--name", "x"), "takes no"),
        (("--alias", "x"), "--alias is for one mirror"),
        (("--api", "gitea", "--releases"), "not Gitea's"),
        (("--api", "auto"), "--api github, gitlab or gitea"),
        (("--token-env", "UNSET_TOKEN"), "is not set"),
    ],
)
def test_refusals(forge, host, options, said):
    assert said in forge.fail("add", *host.options, *options)
    assert not host.asked


def test_the_token_of_a_public_mirror_serves_its_imports(forge, host, login):
    host.create("acme/a")
    forge.attempt("add", *host.options, *login, "--releases")
    [(credential, api_credential)] = forge.sql("SELECT credential, api_credential FROM mirrors")
    assert (credential, api_credential) == (None, f"token_file:{login[1]}")
    assert any("/repos/acme/a" in path for path in host.asked)


def test_a_server_follows_a_declared_owner(forge, host):
    host.create("acme/a")
    host.list_only("acme/b")
    table = f'[[owners]]\nurl = "{host.url}/acme"\napi = "github"\nexclude = ["b"]\ntags = "v*"\n'
    forge.configure(table)
    with forge.serve(sync=True) as server:
        wait_until(lambda: server.get("/acme/a").status_code == 200)
        wait_until(lambda: owners(forge)[0]["next_listing_at"])
    assert field(forge, "tag_filter") == {"acme/a": ["v*"]}
    host.asked.clear()
    forge.run("sync", "--due")
    assert not host.asked
    assert "is declared in" in forge.fail("remove", "--owner", f"{host.url}/acme")
    forge.configure(table + 'name = "x"\n')
    assert "owner 1: unknown key 'name'" in forge.fail("owners")
    forge.configure("")
    assert (owners(forge), list(forge.mirrors())) == ([], ["acme/a"])


def test_a_restored_site_goes_on_following(forge, host, tmp_path):
    host.create("acme/removed")
    forge.run("list")
    (forge.data / "token").write_text(TOKEN)
    forge.run("add", *host.options, "--token-file", forge.data / "token")
    forge.run("remove", "acme/removed")
    forge.run("backup", tmp_path / "backup")
    shutil.rmtree(forge.data)
    host.create("acme/secret", private=True)
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    restored.run("sync")
    assert field(restored, "private") == {"acme/secret": True}


def test_a_backup_made_during_a_listing_lists_again(forge, host, tmp_path):
    forge.run("add", *host.options)
    is_asked, is_backed_up = threading.Event(), threading.Event()

    def hold(_query):
        is_asked.set()
        is_backed_up.wait(60)

    host.fault = hold
    with forge.spawn("sync"):
        assert is_asked.wait(60)
        forge.run("backup", tmp_path / "backup")
        is_backed_up.set()
    host.create("acme/new")
    restored = Forge(tmp_path / "restored")
    restored.run("restore", tmp_path / "backup")
    restored.run("sync", "--due")
    assert list(restored.mirrors()) == ["acme/new"]
