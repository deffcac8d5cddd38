"""The ref switcher, which leads to the same page of another branch or tag."""

from urllib.parse import parse_qsl

from flask import Blueprint, request

from forge.db import branches, tags
from forge.db.branches import BranchQuery
from forge.db.search import Search
from forge.records.mirrors import Mirror
from forge.web import arguments, unapplied
from forge.web.display.rendering import render
from forge.web.pages.log_arguments import FILTERS
from forge.web.routing import MIRROR, raw_argument
from forge.web.site import site

blueprint = Blueprint("switcher", __name__, url_prefix=MIRROR)

# The pages between whose refs one can switch, and the arguments that stay as they are.
_KEPT = {
    "tree": (),
    "blob": ("plain",),
    "blame": ("plain",),
    "commits": FILTERS,
    "find_file": ("search",),
    "search": ("search", "case"),
}


@blueprint.get("/-/refs")
def show(mirror: Mirror) -> str:
    """The search runs here, because a mirror may have too many refs to send to a browser.

    `keep` is the query of the page that the reader came from. It can also hold `path`, since a
    form cannot send a name that is not UTF-8 unless it is encoded.
    """
    search, number = Search.parse(arguments.search_text("search")), arguments.page_number()
    unapplied.accept("search", "path", "keep", "fragment", only={"view": _KEPT})
    view = request.args.get("view", "")
    view = view if view in _KEPT else "tree"
    kept = dict(parse_qsl(raw_argument("keep").removeprefix("?"), errors="surrogateescape"))
    with site().store.db.reading() as connection:
        query = BranchQuery("updated_desc", search)
        found_branches = branches.page(connection, mirror, query, number)
        found_tags = tags.page(connection, mirror.id, "updated_desc", search, number)
    return render(
        "code/ref_list.html" if request.args.get("fragment") else "code/refs.html",
        found={"heads": found_branches, "tags": found_tags},
        number=max(found_branches.number, found_tags.number),
        view=view,
        path=kept.get("path") or raw_argument("path"),
        kept={name: kept[name] for name in _KEPT[view] if name in kept},
    )
