"""Links in release notes, and links to releases and their assets."""


def test_notes_link_to_what_is_held(upstream, github, mirror):
    upstream.set("refs/tags/v1", upstream.commit(files={"plot.png": b"\x89PNG\0"}))
    github.release("v1", {"a.zip": b"a"})
    up = mirror(github)
    home = f"https://github.com/{up.name}"
    held = ["releases/download/v1/a.zip", "releases/latest/download/a.zip", "compare/v1...main"]
    absent = ["releases/download/v1/b.zip", "releases/download/v2/a.zip", "issues/1"]
    links = " ".join(f"{home}/{path}" for path in held + absent)
    github.releases["v1"]["body"] = f"{links} ![plot]({home}/raw/v1/plot.png)"
    up.sync()

    notes = up.page().select_one(".document")
    assert [link["href"] for link in notes.select("a")] == [
        *(f"/{up.name}/{path}" for path in held),
        *(f"{home}/{path}" for path in absent),
    ]
    assert up.fetch(notes.img["src"]).content == b"\x89PNG\0"


def test_gitlabs_assets_and_uploads(gitlab, mirror):
    home = f"{gitlab.url}/{gitlab.project}"
    by_number = gitlab.upload("a.zip", b"a")
    upload, direct = by_number[by_number.index("/uploads/") :], "/-/releases/v1/downloads/bin/a"
    urls = [upload, by_number, home + direct, "/uploads/0123/b.zip"]
    gitlab.release("v1", description=" ".join(f"[x]({url})" for url in urls))
    gitlab.link("v1", "a.zip", by_number, "bin/a")
    up = mirror(gitlab)
    assert [link["href"] for link in up.page().select(".document a")] == [
        *(f"/{up.name}{path}" for path in (upload, upload, direct)),
        f"{home}/uploads/0123/b.zip",
    ]
