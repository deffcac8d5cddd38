import pytest

from tests.lfs.serving.game import LOGO, make_game
from tests.support.lfs_host import SPENT_QUOTA
from tests.support.site import text_of
from tests.support.tools import wait_until


def test_text_is_highlighted_and_said_to_be_in_lfs(server):
    page = server.page("/team/game/-/blob/main/train.py")
    assert text_of(page.select_one(".file header p")) == "2 lines · 26 B · stored with Git LFS"
    assert page.select_one("#L1 span").text == "def"
    assert not page.select(".file a[href*=blame]")
    blame = server.page("/team/game/-/blame/main/train.py")
    assert "no blame of a file that is stored with Git LFS" in blame.select_one(".notice").text
    assert not blame.select(".blame")


def test_a_large_file_is_offered_with_its_true_size(server):
    page = server.page("/team/game/-/blob/main/model.big")
    assert text_of(page.select_one(".file header p")) == "2.0 MiB · stored with Git LFS"
    assert "/-/raw/main/model.big" in page.select_one(".instead a")["href"]


@pytest.mark.parametrize("path", ["blob/main/logo.png", "tree/lost/docs"])
def test_a_held_image_shows_on_its_page_and_in_a_readme(server, path):
    [image] = server.page(f"/team/game/-/{path}").select("main img")
    assert server.fetch(image["src"]).content == LOGO


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/github.com/acme/plain/-/blob/main/logo.png", "can add the content with --lfs"),
        ("/team/game/-/blob/lost/docs/lost.png", "The upstream does not have the content"),
        ("/team/game/-/blob/main~1/logo.png", "Opening the raw file fetches it"),
        ("/team/game/-/blob/lost/docs/lost.png?lang=zh-CN", "上游没有"),
    ],
)
def test_the_page_says_why_content_is_absent(server, url, words):
    note = server.page(url).select_one(".instead")
    assert words in note.text
    assert not note.img
    assert note.a or "raw file" not in words


def test_the_mirrors_page_reports_a_spent_quota_until_it_is_mended(forge, host, client):
    make_game(host).delete("refs/heads/lost")
    host.refusal = SPENT_QUOTA
    forge.run("add", f"{host.url}/team/game.git", "--lfs")
    with forge.serve(sync=True) as server:
        notice = text_of(server.page("/team/game").select_one(".notice"))
        assert "6 Git LFS files could not be fetched. The upstream's Git LFS quota" in notice
        assert "quota" in server.page("/team/game/-/blob/main/logo.png").select_one(".instead").text
        assert "quota is spent" in client.fail("clone", "-q", f"{server.url}/team/game", ".")
        host.refusal = None
        forge.run("sync", "team/game")
        wait_until(lambda: not server.page("/team/game").select(".notice"))
