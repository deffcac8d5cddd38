"""Links `#12`, commit ids and web addresses to a mirror that has them, or to the upstream."""

import re
from collections.abc import Hashable, Iterable
from html import escape

from markupsafe import Markup

from forge.base.text import fold
from forge.db import lookup
from forge.db.pulls import queries as pulls
from forge.markup.addresses import GITHUB_SIGN, URL_SIGN, Reference, find_references, find_urls
from forge.markup.emojis import with_emoji
from forge.records.hosts import Host
from forge.records.mirrors import Mirror
from forge.store.finding import Project
from forge.web.access import visitor_token
from forge.web.display.local_links import local_links, mirrors_of
from forge.web.display.upstream import home_of, is_on_gitlab, project_of
from forge.web.site import site
from forge.web.urls import Links

MOST_REFERENCES = 2000  # on one page, and as many web addresses
MOST_PROJECTS = 50

# The addresses that are shown in short, as `#12` or as a commit's id.
_SHORTENED = re.compile(
    r"https?://[^/]+/(?P<project>[\w.-]+(?:/[\w.-]+)+?)(?:/-)?/(?:"
    r"(?P<view>pull|merge_requests)/(?P<number>[0-9]+)|commit/(?P<commit>[0-9a-f]{7,40})"
    r")/?(?:#(?:issuecomment-|discussion_r|pullrequestreview-|note_)[0-9]+)?",
    re.ASCII,
)

Target = tuple[str, str]  # a URL, and the text to show


class References:
    """The references on one page. Each is looked up once, and `prepare` looks up many at a time."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._home = home_of(mirror)
        self._project = project_of(mirror)
        self._origin = (self._project.web_origin or "") if self._home else ""
        self._own_names = {"", fold(self._project.path) if self._home else ""}
        self._is_gitlab = is_on_gitlab(mirror)
        self._known: dict[str, Target | None] = {}
        self._found: dict[str, list[Reference]] = {}  # by text, since a row's is searched twice
        self._url_count = 0
        self._expected: Iterable[str] = ()

    def prepare(self, texts: Iterable[str]) -> dict[str, Target]:
        """The targets of the references and web addresses in the texts."""
        return self._targets(each for text in texts for each in _find(text))

    def of_urls(self, urls: Iterable[str]) -> dict[str, Target]:
        """The targets of those addresses that lead to something on this site."""
        return self._targets(Reference(url, 0, "", URL_SIGN, url) for url in urls)

    def _targets(self, references: Iterable[Reference]) -> dict[str, Target]:
        found = {each.text: each for each in references}
        self._learn(found.values())
        return {text: target for text in found if (target := self._known.get(text))}

    def link(self, text: str, otherwise: str | None = None) -> Markup:
        """The text with its emoji, and with its references and web addresses linked.

        The rest of it links to `otherwise`, if that is given.
        """
        found = [each for each in self._find(text) if each.sign != "@"]
        self._learn(found)
        parts, done = [], 0
        for each in found:
            if (target := self._known.get(each.text)) and target[0]:
                link = _reference(*target)
            elif each.sign == URL_SIGN and not otherwise:
                link = f'<a href="{escape(each.text)}" rel="nofollow">{escape(each.text)}</a>'
            else:
                continue
            parts += [_plain(text[done : each.start], otherwise), link]
            done = each.start + len(each.text)
        return Markup("".join([*parts, _plain(text[done:], otherwise)]))

    def expect(self, texts: Iterable[str]) -> None:
        """Adds the references in these texts to the page's first lookup, to make it one batch.

        Unlike `prepare`, it looks nothing up itself: a page whose rows are all cached needs none.
        """
        self._expected = texts

    def _find(self, text: str) -> list[Reference]:
        if text not in self._found:
            self._found[text] = _find(text)
        return self._found[text]

    def _learn(self, found: Iterable[Reference]) -> None:
        """Looks up the references that are new to this page, as far as its limits allow."""
        new = {each.text: each for each in found if each.text not in self._known}
        if not new:
            return
        expected, self._expected = self._expected, ()
        also = (each for text in expected for each in self._find(text))
        new |= {each.text: each for each in also if each.text not in self._known}
        urls = [each.text for each in new.values() if each.sign == URL_SIGN]
        if urls := urls[: MOST_REFERENCES - self._url_count]:
            self._look_up_urls(urls)
        names = [each for each in new.values() if each.sign != URL_SIGN]
        name_count = len(self._known) - self._url_count
        if names := names[: max(0, MOST_REFERENCES - name_count)]:
            self._look_up_names(names)

    def outward(self, text: str) -> Hashable:
        """The targets of the text's addresses and links to other projects, for a row's cache key.

        They differ between visitors, and change when a mirror is added, removed or made private.
        """
        found = self._find(text) if "/" in text else []
        named = [each for each in found if each.project or each.sign == URL_SIGN]
        targets = self._targets(named).items() if named else ()
        return self._home, self._is_gitlab, *targets

    def _look_up_urls(self, urls: list[str]) -> None:
        ours = local_links(self._mirror, urls)
        self._known |= dict.fromkeys(urls)
        self._known |= {url: (here, self._short_form(url)) for url, here in ours.items()}
        self._url_count += len(urls)

    def _short_form(self, url: str) -> str:
        if not (page := _SHORTENED.fullmatch(url)):
            return url
        project = "" if fold(page["project"]) in self._own_names else page["project"]
        sign = {"pull": "#", "merge_requests": "!"}.get(page["view"], "")
        return _label(Reference(url, 0, project, sign, page["number"] or page["commit"]))

    def _look_up_names(self, references: list[Reference]) -> None:
        by_project: dict[str, list[Reference]] = {}
        for each in references:
            project = "" if fold(each.project) in self._own_names else fold(each.project)
            by_project.setdefault(project, []).append(each)
        others = [project for project in by_project if project]  # "" is this mirror's own
        mirrored = {"": self._mirror, **self._other_mirrors(others)}
        for project, group in by_project.items():
            ours = self._in_mirror(mirrored[project], group) if project in mirrored else {}
            for each in group:
                url = ours.get(each.text) or self._upstream_url(each)
                self._known[each.text] = (url, _label(each)) if url else None

    def _other_mirrors(self, names: list[str]) -> dict[str, Mirror]:
        """The mirrors that the visitor may see: by their names here, or else their upstreams'."""
        if not (names := names[:MOST_PROJECTS]):
            return {}
        token = visitor_token()
        with site().store.db.reading() as connection:
            named = lookup.by_name(connection, names, token)
        found = {name: m for name, m in named.items() if self._is_what_its_name_says(name, m)}
        if self._home and (host := Host.parse(self._project.host)):
            rest = (Project(host, name) for name in names if name not in found)
            found |= {each.path: m for each, m in mirrors_of(self._mirror, rest).items()}
        return found

    def _is_what_its_name_says(self, name: str, other: Mirror) -> bool:
        """A mirror named `owner/repo` may copy some other project, and must then get no links."""
        own, theirs = self._project, project_of(other)
        if not (self._home and home_of(other)):
            return True
        paths = theirs.path, other.true_name or ""
        is_named_alike = any(fold(f"/{path}").endswith(f"/{name}") for path in paths)
        return is_named_alike and own.hostname == theirs.hostname

    def _in_mirror(self, mirror: Mirror, group: list[Reference]) -> dict[str, str]:
        """By each reference's text, the URL of the pull request or commit that the mirror has."""
        urls = {}
        signs = ("!",) if self._is_gitlab else ("#", GITHUB_SIGN)
        numbered = [each for each in group if each.sign in signs]
        if numbered and mirror.pull_count:
            with site().store.db.reading() as connection:
                present = pulls.by_number(connection, mirror.id, {int(r.name) for r in numbered})
            for each in numbered:
                if int(each.name) in present:
                    urls[each.text] = Links(mirror).pull(int(each.name))
        commits = [each for each in group if not each.sign]
        if commits and mirror.last_success_at:
            with site().store.looking_up(mirror.id) as repository:
                for each in commits:
                    if commit_id := repository.expand(each.name):
                        urls[each.text] = Links(mirror).commit(commit_id)
        return urls

    def _upstream_url(self, reference: Reference) -> str | None:
        project, sign, name = reference.project, reference.sign, reference.name
        if not self._home or (sign == GITHUB_SIGN and self._is_gitlab):
            return None
        if sign == "@":
            return f"{self._origin}/{name}"
        if project.count("/") > 1 and not self._is_gitlab:  # a file's path: GitHub has no subgroups
            return None
        home = f"{self._origin}/{project}" if project else self._home
        if self._is_gitlab:
            home += "/-"
        if not sign:  # an unknown short id may be just a number or a word
            return f"{home}/commit/{name}" if project or len(name) == 40 else None
        if sign == "!":
            return f"{home}/merge_requests/{name}" if self._is_gitlab else None
        return f"{home}/issues/{name}"


def _find(text: str) -> list[Reference]:
    """In the text's order. No reference is found inside an address, so none overlap."""
    return sorted([*find_references(text), *find_urls(text)], key=lambda each: each.start)


def _label(reference: Reference) -> str:
    project, sign, name = reference.project, reference.sign, reference.name
    if sign == GITHUB_SIGN:
        return reference.text
    if sign:
        return f"{project}{sign}{name}"
    if project:
        return f"{project}@{name[:8]}"
    return name[:8] if len(name) == 40 else name


def _reference(url: str, label: str) -> str:
    nofollow = "" if url.startswith("/") else ' rel="nofollow"'
    return f'<a class="reference" href="{escape(url)}"{nofollow}>{escape(label)}</a>'


def _plain(text: str, url: str | None) -> str:
    text = with_emoji(text)
    if url and text.strip():
        return f'<a class="subject" href="{escape(url)}">{escape(text)}</a>'
    return escape(text)
