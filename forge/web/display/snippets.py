"""Lines that pin an archive in a build recipe. Names are quoted for each language."""

import json
import re
import shlex

from forge.archives.spec import Archive
from forge.base.text import printable
from forge.records.mirrors import Mirror


def snippets_for(mirror: Mirror, archive: Archive, url: str, sha256: str) -> dict[str, str]:
    """`url` is percent-encoded, so it holds no quote, space, `$` or `;`."""
    project = re.sub(r"[^a-z0-9]+", "_", mirror.name.rpartition("/")[2].lower()).strip("_")
    project = project if project[:1].isalpha() else f"source_{project}".rstrip("_")
    file_name = printable(archive.file_name)
    return {
        "curl": (
            f"curl -fL -o {shlex.quote(file_name)} {shlex.quote(url)}\n"
            f"echo {shlex.quote(f'{sha256}  {file_name}')} | sha256sum -c"
        ),
        "Bazel": (
            "http_archive(\n"
            f'    name = "{project}",\n'
            f'    urls = ["{url}"],\n'
            f'    sha256 = "{sha256}",\n'
            f"    strip_prefix = {json.dumps(printable(archive.stem), ensure_ascii=False)},\n"
            ")"
        ),
        "CMake": f'FetchContent_Declare({project}\n  URL "{url}"\n  URL_HASH SHA256={sha256}\n)',
        "pip": f"pip install {shlex.quote(f'{url}#sha256={sha256}')}",
    }
