"""The hosts' names for places in a conversation, such as `#issuecomment-12`."""

from bisect import bisect_left
from collections.abc import Iterator

from forge.records.conversations import Comment, Conversation, Thread
from forge.records.pages import Page
from forge.web.pulls.timeline import Item, reply_wrappers


class Anchors:
    def __init__(self, conversation: Conversation, *, is_gitlab: bool) -> None:
        self._is_gitlab = is_gitlab
        self._wrappers = {} if is_gitlab else _wrappers_by_reply(conversation)

    def of_comment(self, comment: Comment) -> str:
        return self._named("issuecomment-", comment)

    def of_review(self, comment: Comment) -> str:
        return self._named("pullrequestreview-", comment)

    def in_thread(self, thread: Thread, comment: Comment) -> list[str]:
        """The first is the one to link to."""
        if thread.on_commit or self._is_gitlab:
            return [self._named("commitcomment-", comment)]
        reviews = map(self.of_review, self._wrappers.get(comment.id, ()))
        return [f"discussion_r{comment.id}", f"r{comment.id}", *reviews]

    def on_other_pages(self, items: list[Item], page: Page[Item]) -> Iterator[tuple[str, int]]:
        """Each anchor with its page. A browser does not tell the server which one it wants."""
        for index, item in enumerate(items):
            if (number := 1 + index // page.size) != page.number:
                yield from ((anchor, number) for anchor in self._of_item(item))
        if page.number != page.last:
            yield "checks", page.last

    def _of_item(self, item: Item) -> Iterator[str]:
        if item.comment:
            yield (self.of_review if item.review else self.of_comment)(item.comment)
        for thread in item.threads:
            yield from (name for each in thread.comments for name in self.in_thread(thread, each))
        yield from (f"commits-pushed-{commit.summary.id[:7]}" for commit in item.commits)

    def _named(self, github_prefix: str, comment: Comment) -> str:
        return f"{'note_' if self._is_gitlab else github_prefix}{comment.id}"


def _wrappers_by_reply(conversation: Conversation) -> dict[int, list[Comment]]:
    """A review that only wraps a reply is not shown, so its anchor goes to that reply.

    A stored reply does not name its review. It is the author's reply that is nearest in time.
    """
    replies: dict[str, list[tuple[int, int]]] = {}
    for reply in (each for thread in conversation.threads for each in thread.comments[1:]):
        replies.setdefault(reply.author.login, []).append((reply.at, reply.id))
    for own in replies.values():
        own.sort()
    wrappers: dict[int, list[Comment]] = {}
    for wrapper in (review.comment for review in reply_wrappers(conversation)):
        own = replies.get(wrapper.author.login, [])
        after = bisect_left(own, (wrapper.at, 0))
        if near := own[max(0, after - 1) : after + 1]:
            _, reply_id = min(reversed(near), key=lambda reply: abs(reply[0] - wrapper.at))
            wrappers.setdefault(reply_id, []).append(wrapper)
    return wrappers
