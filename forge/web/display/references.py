"""Links `#12`, `owner/repo#12` and commit ids to a mirror that has them, or to the upstream."""

import re
from collections.abc import Hashable, Iterable
from html import escape

from markupsafe import Markup

from forge.base.text import fold
from forge.db import lookup
from forge.db.pulls import queries as pulls
from forge.markup.addresses import Reference, find_references, find_urls
from forge.records.addresses import Address, split_address
from forge.records.mirrors import Mirror
from forge.records.pulls import HostKind
from forge.web.site import site
from forge.web.urls import Links

MOST_REFERENCES = 2000  # on one page
MOST_PROJECTS = 50

_PAGE = re.compile(
    r"/(?P<project>[\w.-]+(?:/[\w.-]+)+?)(?:/-)?/(?:"
    r"(?:pull|merge_requests)/(?P<number>[1-9][0-9]{0,8})|commit/(?P<commit>[0-9a-f]{7,40})"
    r")/?(?P<anchor>#(?:issuecomment-|discussion_r|pullrequestreview-|note_)[0-9]+)?",
    re.ASCII,
)

Target = tuple[str, str]  # a URL, and the text to show


def home_of(mirror: Mirror) -> str | None:
    return mirror.web_url or mirror.options.upstream.home


def _project_of(mirror: Mirror) -> Address:
    """The API gives the project's present address, which differs if it has been renamed."""
    return split_address(mirror.web_url) if mirror.web_url else mirror.options.upstream


def is_on_gitlab(mirror: Mirror) -> bool:
    if mirror.host_kind:
        return mirror.host_kind is HostKind.GITLAB
    return "gitlab" in _project_of(mirror).host


def pull_sign(mirror: Mirror) -> str:
    return "!" if is_on_gitlab(mirror) else "#"


class References:
    """The references on one page. Each is looked up once, and `prepare` looks up many at a time."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._home = home_of(mirror)
        self._project = _project_of(mirror)
        self._origin = (self._project.web_origin or "") if self._home else ""
        self._own_names = {"", fold(self._project.path) if self._home else ""}
        self._is_gitlab = is_on_gitlab(mirror)
        self._known: dict[str, Target | None] = {}
        self._expected: Iterable[str] = ()

    def prepare(self, texts: Iterable[str]) -> dict[str, Target]:
        """The targets of the references, and of the upstream's URLs, in the texts."""
        found = {each.text: each for text in texts for each in self._find(text)}
        self._learn(found.values())
        return {text: target for text in found if (target := self._known.get(text))}

    def link(self, text: str, otherwise: str | None = None) -> Markup:
        """The text with its references linked.

        The rest of it links to `otherwise`, if that is given.
        """
        found = [each for each in find_references(text) if each.sign != "@"]
        self._learn(found)
        parts, done = [], 0
        for each in found:
            if target := self._known.get(each.text):
                parts += [_plain(text[done : each.start], otherwise), _reference(*target)]
                done = each.start + len(each.text)
        return Markup("".join([*parts, _plain(text[done:], otherwise)]))

    def expect(self, texts: Iterable[str]) -> None:
        """Has the references in these texts looked up in one batch with the page's first lookup.

        That is put off because none is needed if all the rows are cached.
        """
        self._expected = texts

    def _learn(self, found: Iterable[Reference]) -> None:
        new = {each.text: each for each in found if each.text not in self._known}
        if new:
            expected, self._expected = self._expected, ()
            new |= {each.text: each for text in expected for each in find_references(text)}
        if within_limit := [*new.values()][: max(0, MOST_REFERENCES - len(self._known))]:
            self._look_up(within_limit)

    def outward(self, text: str) -> Hashable:
        """The targets of the text's links to other projects, for the cache key of a rendered row.

        They can change at any time, when another mirror is added, removed or made private.
        """
        named = [each.text for each in find_references(text) if each.project] if "/" in text else []
        return self._home, self._is_gitlab, *(self.prepare(named).items() if named else ())

    def _find(self, text: str) -> Iterable[Reference]:
        yield from find_references(text)
        for url in find_urls(text) if self._origin and self._origin in text else ():
            if page := _PAGE.fullmatch(url.removeprefix(self._origin)):
                sign = pull_sign(self._mirror) if page["number"] else ""
                yield Reference(url, 0, page["project"], sign, page["number"] or page["commit"])

    def _look_up(self, references: list[Reference]) -> None:
        by_project: dict[str, list[Reference]] = {}
        for each in references:
            project = "" if fold(each.project) in self._own_names else fold(each.project)
            by_project.setdefault(project, []).append(each)
        mirrored = {"": self._mirror, **self._other_mirrors([*filter(None, by_project)])}
        for project, group in by_project.items():
            ours = self._in_mirror(mirrored[project], group) if project in mirrored else {}
            for each in group:
                url = ours.get(each.text) or self._upstream_url(each)
                self._known[each.text] = (url, _label(each, not project)) if url else None

    def _other_mirrors(self, names: list[str]) -> dict[str, Mirror]:
        """Public ones only, since a rendered row is shown to other visitors too."""
        if not names:
            return {}
        with site().store.db.reading() as connection:
            found = lookup.by_name(connection, names[:MOST_PROJECTS], None)
        return {name: m for name, m in found.items() if self._is_what_its_name_says(name, m)}

    def _is_what_its_name_says(self, name: str, other: Mirror) -> bool:
        """A mirror named `owner/repo` may copy some other project, and must then get no links."""
        own, theirs = self._project, _project_of(other)
        if not (self._home and home_of(other)):
            return True
        paths = theirs.path, other.true_name or ""
        is_named_alike = any(fold(f"/{path}").endswith(f"/{name}") for path in paths)
        return is_named_alike and own.hostname == theirs.hostname

    def _in_mirror(self, mirror: Mirror, group: list[Reference]) -> dict[str, str]:
        urls = {}
        numbered = [each for each in group if each.sign == pull_sign(self._mirror)]
        if numbered and mirror.pull_count:
            with site().store.db.reading() as connection:
                present = pulls.by_number(connection, mirror.id, {int(r.name) for r in numbered})
            for each in numbered:
                if int(each.name) in present:
                    anchor = "".join(each.text.partition("#")[1:]) if "://" in each.text else ""
                    urls[each.text] = Links(mirror).pull(int(each.name)) + anchor
        if (commits := [each for each in group if not each.sign]) and mirror.last_success_at:
            with site().store.looking_up(mirror.id) as repository:
                found = ((each.text, repository.expand(each.name)) for each in commits)
                urls |= {text: Links(mirror).commit(full) for text, full in found if full}
        return urls

    def _upstream_url(self, reference: Reference) -> str | None:
        text, _, project, sign, name = reference
        if not self._home or "://" in text:
            return None
        if sign == "@":
            return f"{self._origin}/{name}"
        if project.count("/") > 1 and not self._is_gitlab:  # a file's path: GitHub has no subgroups
            return None
        home = f"{self._origin}/{project}" if project else self._home
        home += "/-" if self._is_gitlab else ""
        if not sign:  # an unknown short id may be just a number or a word
            return f"{home}/commit/{name}" if project or len(name) == 40 else None
        if sign == "!":
            return f"{home}/merge_requests/{name}" if self._is_gitlab else None
        return f"{home}/issues/{name}"


def _label(reference: Reference, is_own: bool) -> str:
    text, _, project, sign, name = reference
    project = "" if is_own and "://" in text else project
    if not sign:
        return f"{project}@{name[:8]}" if project else name[:8] if len(name) == 40 else name
    return f"{project}{sign}{name}"


def _reference(url: str, label: str) -> str:
    nofollow = "" if url.startswith("/") else ' rel="nofollow"'
    return f'<a class="reference" href="{escape(url)}"{nofollow}>{escape(label)}</a>'


def _plain(text: str, url: str | None) -> str:
    if url and text.strip():
        return f'<a class="subject" href="{escape(url)}">{escape(text)}</a>'
    return escape(text)
