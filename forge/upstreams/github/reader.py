"""Which of GitHub's endpoints are asked for what."""

from collections.abc import Iterator
from dataclasses import replace

from forge.records.pulls import MAX_NUMBER, Check, Conversation, Details, Snapshot
from forge.upstreams.client import PAGE_SIZE, Answer, Client, RefusedError, Revalidator
from forge.upstreams.github import fields, graphql
from forge.upstreams.host import Feed, GoneError, Touch
from forge.upstreams.values import Value

_LATEST_FIRST = f"sort=updated&direction=desc&per_page={PAGE_SIZE}"
_FEEDS = {"issues/comments": "issue_url", "pulls/comments": "pull_request_url"}
_MOST_FEED_PAGES = 10
_AUDIT_REQUESTS = 2
_GONE = "gone;"


class GitHub:
    first_page = f"pulls?state=all&{_LATEST_FIRST}"

    def __init__(self, client: Client) -> None:
        self._client = client
        client.headers["Accept"] = "application/vnd.github+json"
        client.headers["X-GitHub-Api-Version"] = "2022-11-28"

    def listed(self, page: Answer) -> tuple[list[Details], str | None]:
        return [fields.details(item) for item in page.items], page.next_page

    def read(self, number: int, source: Revalidator, listed: Details | None) -> Snapshot:
        comments_path = f"issues/{number}/comments"
        try:
            pull = source.get(f"pulls/{number}").data
            details, mark = replace(fields.details(pull), number=number), _counts(pull)
        except RefusedError as error:
            if error.status not in (404, 410):
                raise
            # One 404 is too little reason to erase a conversation.
            if listed is None or source.all_or_none(comments_path) is None:
                raise GoneError(error) from None
            pull, details, mark = Value(None), listed, _GONE
        # Before the rest, so that its mark is never newer than what is read.
        extras = graphql.read_extras(self._client, details)
        timeline = source.all_or_none(f"issues/{number}/timeline")
        if timeline is None:
            timeline = source.all_or_none(f"issues/{number}/events") or []
        comments = [item for item in timeline if item["event"].line == "commented"]
        if len(comments) != pull["comments"].raw:
            comments = source.all_or_none(comments_path) or comments
        reviews = source.all_or_none(f"pulls/{number}/reviews") or []
        has_none = pull["review_comments"].raw == 0
        line_comments = [] if has_none else source.all_or_none(f"pulls/{number}/comments") or []
        conversation = Conversation(
            comments=tuple(map(fields.comment, comments)),
            reviews=tuple(fields.reviews(reviews)),
            threads=tuple(fields.threads(line_comments, reviews)),
            events=tuple(fields.events(timeline, pull["base"]["repo"]["full_name"].line)),
            checks=self._checks(details.head_id, source),
        )
        snapshot = Snapshot(fields.completed(details, conversation), conversation, mark)
        return graphql.with_extras(snapshot, extras) if extras else snapshot

    def _checks(self, commit_id: str, source: Revalidator) -> tuple[Check, ...]:
        found: list[Check] = []
        for endpoint, key, parse in fields.CHECK_SYSTEMS if commit_id else ():
            try:
                for page in source.pages(f"commits/{commit_id}/{endpoint}"):
                    found += map(parse, page.data[key].each)
            except RefusedError as error:
                if error.status not in (403, 404, 422):  # a narrow token, or a commit that is gone
                    raise
        return tuple(found)

    def touched(self, feeds: dict[str, Feed], since: int) -> Iterator[Touch]:
        for path, url_key in _FEEDS.items():
            feed = feeds.get(path) or Feed(since)
            try:
                page = self._client.get_if_changed(f"{path}?{_LATEST_FIRST}", feed.etag)
            except RefusedError as error:
                if error.status not in (403, 404, 410):  # issues may be switched off
                    raise
                continue
            if page:
                latest = _stamps(page, url_key)
                yield from self._differences(feed, page, url_key)
                newest = max([feed.newest, *(at for _, at in latest.values())])
                feeds[path] = Feed(newest, page.etag, latest)

    def _differences(self, feed: Feed, page: Answer, url_key: str) -> Iterator[Touch]:
        stamps = _stamps(page, url_key)
        for _ in range(_MOST_FEED_PAGES):
            if not (page.next_page and stamps and _oldest(stamps) > feed.newest):
                break
            page = self._client.get(page.next_page)
            stamps |= _stamps(page, url_key)
        for comment_id, (number, at) in stamps.items():
            if at >= feed.newest and feed.seen.get(comment_id) != (number, at):
                yield Touch(number, comment_id, at)
        covered_after = _oldest(stamps) if page.next_page else -1
        for comment_id, (number, at) in feed.seen.items():
            if comment_id not in stamps and at > covered_after:
                yield Touch(number, comment_id, None)

    def audit(self, candidates: list[Snapshot]) -> dict[int, bool]:
        requests_left = _AUDIT_REQUESTS
        if self._client.api.token:
            if marks := graphql.read_marks(self._client, [each.details for each in candidates]):
                return {n: not mark.endswith(marks[n]) for n, mark in _marks_of(candidates)}
            requests_left -= 1
        details, conversation, _ = candidates[0]
        if conversation.has_running_checks and requests_left == len(fields.CHECK_SYSTEMS):
            checks = self._checks(details.head_id, Revalidator.resume(self._client, None))
            return {details.number: checks != conversation.checks}
        return {
            number: not mark.startswith(self._current_counts(number))
            for number, mark in _marks_of(candidates[:requests_left])
        }

    def _current_counts(self, number: int) -> str:
        try:
            return _counts(self._client.get(f"pulls/{number}").data)
        except RefusedError as error:
            if error.status not in (404, 410):
                raise
            return _GONE


def _marks_of(snapshots: list[Snapshot]) -> list[tuple[int, str]]:
    return [(each.details.number, each.mark) for each in snapshots]


def _counts(pull: Value) -> str:
    return f"{pull['comments'].number} {pull['review_comments'].number};"


def _stamps(page: Answer, url_key: str) -> dict[int, tuple[int, int]]:
    def number(comment: Value) -> int:
        return min(Value(comment[url_key].line.rpartition("/")[2]).number, MAX_NUMBER)

    return {each["id"].number: (number(each), each["updated_at"].time) for each in page.items}


def _oldest(stamps: dict[int, tuple[int, int]]) -> int:
    return min((at for _, at in stamps.values()), default=0)
