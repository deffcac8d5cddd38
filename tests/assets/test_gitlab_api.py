"""GitLab's API for releases, through unmodified python-gitlab."""

import pytest
from gitlab import Gitlab, GitlabGetError


def project_of(up):
    return Gitlab(up.server.url).projects.get(up.name)


def test_releases_from_gitlab(upstream, gitlab, mirror):
    upstream.git("tag", "cli/v1", "main")
    upstream.git("tag", "bare", "main")
    gitlab.release("old", created_at="2030-01-01T00:00:00Z")
    gitlab.release("cli/v1")
    gitlab.link("cli/v1", "Direct", gitlab.package("w/1/w 1.zip", b"direct"), "bin/w 1.zip")
    gitlab.link("cli/v1", "Package", gitlab.package("w/1/p.zip", b"package"))
    gitlab.link("cli/v1", "Upload", gitlab.upload("u.txt", b"upload"))
    gitlab.link("cli/v1", "Manual", "https://docs.example.org/manual")
    gitlab.release("soon", released_at="2999-01-01T00:00:00Z")
    up = mirror(gitlab, "--assets", "*")
    project = project_of(up)

    listed = project.releases.list(per_page=2, get_all=True)
    assert [(each.tag_name, each.upcoming_release) for each in listed] == [
        ("soon", True),
        ("cli/v1", False),
        ("old", False),
    ]
    by_creation = project.releases.list(order_by="created_at", sort="asc")
    assert [each.tag_name for each in by_creation] == ["cli/v1", "soon", "old"]
    assert project.releases.list(page=9) == []
    permalink = f"/api/v4/projects/{project.id}/releases/permalink/latest"
    assert up.fetch(permalink).json()["tag_name"] == "soon"

    release = project.releases.get("cli/v1")
    assert (release.name, release.description) == ("Release cli/v1", "Notes of cli/v1")
    assert release.commit["id"] == upstream.git("rev-parse", "main")
    assert release.assets["count"] == 8
    assert up.fetch(release.assets["sources"][0]["url"]).content.startswith(b"PK")
    manual, *ours = release.links.list()
    assert manual.url == manual.direct_asset_url == "https://docs.example.org/manual"
    for link in ours:
        for url in (link.url, link.direct_asset_url):
            assert url.startswith(up.server.url)
            assert up.fetch(url).content == link.name.lower().encode()
        assert release.links.get(link.id).name == link.name
    assert len(ours) == 3
    assert project.generic_packages.download("w", "1", "p.zip") == b"package"

    assert {tag.name: tag.release for tag in project.tags.list()} == {
        "bare": None,
        "cli/v1": {"tag_name": "cli/v1", "description": "Notes of cli/v1"},
    }
    with pytest.raises(GitlabGetError, match="404"):
        project.releases.get("bare")
    with pytest.raises(GitlabGetError, match="404"):
        release.links.get(999)


def test_releases_from_github_follow_what_the_addresses_give(github, mirror):
    github.release("v1", {"a.zip": b"first"})
    github.release("v2")
    up = mirror(github, "--assets", "*")
    github.upload("v1", "a.zip", b"second")
    del github.releases["v2"]
    up.sync()
    project = project_of(up)
    [release] = project.releases.list()
    [link] = release.assets["links"]
    assert up.fetch(link["direct_asset_url"]).content == b"first"
    assert project.releases.get("v2").name == "Release v2"
