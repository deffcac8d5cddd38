"""GitHub's releases."""

import re
from urllib.parse import quote

from forge.records.releases import Asset, Listed, Release
from forge.upstreams.values import Value


class GitHubReleases:
    latest_path = "releases/latest"
    is_latest_chosen = True

    def path_of(self, tag: str) -> str:
        return f"releases/tags/{quote(tag, safe='')}"

    def listed(self, item: Value) -> Listed | None:
        tag = item["tag_name"].line
        if not tag or item["draft"]:  # a token with push access is shown drafts too
            return None
        release = Release(
            tag=tag,
            title=item["name"].line,
            notes=item["body"].text,
            author=item["author"]["login"].line,
            created_at=item["created_at"].time or item["published_at"].time,
            published_at=item["published_at"].time or item["created_at"].time,
            host_id=item["id"].number,
            target=item["target_commitish"].line,
            is_prerelease=bool(item["prerelease"]),
            assets=tuple(_asset(tag, each) for each in item["assets"].each if _is_finished(each)),
        )
        return Listed(release, isinstance(item["assets"].raw, list))


def _is_finished(item: Value) -> bool:
    return bool(item["name"].line) and item["state"].line in ("uploaded", "")


def _asset(tag: str, item: Value) -> Asset:
    digest = re.fullmatch("sha256:([0-9a-f]{64})", item["digest"].line.lower())
    has_size = item["size"].number or item["size"].raw == 0
    return Asset(
        tag=tag,
        name=item["name"].line,
        path=item["name"].line,
        url=item["browser_download_url"].url,
        host_id=item["id"].number,
        label=item["label"].line,
        content_type=item["content_type"].line,
        size=item["size"].number if has_size else None,
        stated_sha256=digest[1] if digest else None,
        created_at=item["created_at"].time,
        updated_at=item["updated_at"].time,
    )
