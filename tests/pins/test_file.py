"""A pins file means the same however it was saved."""

import base64
import hashlib

import pytest

from forge.base.errors import InvalidInputError
from forge.config.pins_file import BadLine, read_pins
from forge.upstreams.links import link_of

URL = "https://example.org/o/r/commit/a,b.patch?full_index=1"
SHA256, SHA512 = hashlib.sha256(b"").hexdigest(), hashlib.sha512(b"").hexdigest()
SRI = base64.b64encode(bytes.fromhex(SHA256)).decode()


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "pins").write_bytes(text.encode(encoding))
    return read_pins(tmp_path / "pins")


@pytest.mark.parametrize("digest", [SHA256, SHA512])
@pytest.mark.parametrize(
    "layout",
    [
        "{url} {hex}",
        "{hex}  {url}\r\n",
        "{hex} *{url}",
        "\ufeff# sources\n\n  {url}\t{HEX}  # zlib\n\x1a",
        'sep=;\nURL;SHA-256\n"{url}";"{hex}";\n;;\n',
        'Name,Source URL,,SHA-256 checksum\n"zlib; new","{url}",,{hex}',
        "zlib\t{hex}\t{url}\ta note, with a comma",
        "url,hash\r{url},{hex}\r",
        "SHA{bits} ({url}) = {hex}",
        "{url}#sha{bits}={hex}",
        "{url}#readme sha{bits}:{hex}",
        '{url}, sha{bits}="{hex}"',
        "| URL | Checksum |\n|---|---|\n| <{url}> | `{hex}` |",
        "```text\n- {bare}\u00a0{hex}\u200b\n```",
        "\u201c{url}\u201d\u3000{hex}",
    ],
)
def test_layouts(tmp_path, layout, digest):
    bare = URL.removeprefix("https://")
    text = layout.format(url=URL, bare=bare, hex=digest, HEX=digest.upper(), bits=len(digest) * 4)
    for encoding in ("utf-8", "utf-16"):
        [(_, url, found)] = read(tmp_path, text, encoding)
        assert (url, found) == (URL, (f"sha{len(digest) * 4}", digest))


@pytest.mark.parametrize("line", [f"{URL} sha256-{SRI}", f"sha256-{SRI} {URL}"])
def test_a_hash_in_base64(tmp_path, line):
    assert read(tmp_path, line)[0][1:] == (URL, ("sha256", SHA256))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (URL, "expected a URL and its SHA-256"),
        (SHA256, "expected a URL and its SHA-256"),
        (f"{URL} {SHA256[:32]}", "an MD5"),
        (f"{URL} {SHA256[:40]}", "a SHA-1"),
        (f"{URL} {SHA256[:63]}", "neither"),
        (f"{URL} sha512:{SHA256}", "named otherwise"),
        (f"{URL} {SHA256} {SHA512}", "one URL and one hash"),
        (f"{URL},{URL},{SHA256}", "one URL and one hash"),
        (f"{URL}{' x' * 5000} {SHA256}", "over 10,000"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_line_is_named_and_spoils_no_other(tmp_path, line, problem):
    first, bad, last = read(tmp_path, f"{URL} {SHA256}\n{line}\n{SHA256} {URL}")
    assert (type(bad), bad.where.endswith("line 2"), problem in bad.problem) == (
        BadLine,
        True,
        True,
    )
    assert first[1:] == last[1:]


def test_a_file_with_no_url_is_a_mistake(tmp_path):
    with pytest.raises(InvalidInputError, match="lists no URL"):
        read(tmp_path, "# nothing yet\n")


@pytest.mark.parametrize(
    ("url", "repository"),
    [
        ("www.github.com/o/archive/archive/v1.zip", "github.com/o/archive"),
        ("github.com/o/r/releases/download/a/b/raw/x.tgz", "github.com/o/r"),
        ("codeload.github.com/o/r/tar.gz/v1", "github.com/o/r"),
        ("raw.githubusercontent.com/o/r/main/a/-/b", "github.com/o/r"),
        ("patch-diff.githubusercontent.com/raw/o/r/pull/1.patch", "github.com/o/r"),
        ("api.github.com/repos/o/r/tarball", "github.com/o/r"),
        ("example.org/api/v3/repos/o/r/zipball/v1", "example.org/o/r"),
        ("example.org/g/archive/r/-/archive/v1/r-v1.zip", "example.org/g/archive/r"),
        (f"example.org/g/s/r/uploads/{'a' * 32}/r.tgz", "example.org/g/s/r"),
        ("example.org/api/v4/projects/g%2Fr/packages/generic/r/1/r.tgz", "example.org/g/r"),
        (f"example.org/-/project/12/uploads/{'a' * 32}/r.tgz", "example.org/12"),
        ("example.org:8443//r/archive/v1.zip", "example.org:8443/r"),
    ],
)
def test_the_repository_of_a_url(url, repository):
    assert link_of(f"https://{url}").repository == f"https://{repository}"
