"""The list of mirrors."""

from flask import Blueprint

from forge.db import mirrors
from forge.web import arguments
from forge.web.access import visitor_token
from forge.web.display.rendering import render
from forge.web.site import site

blueprint = Blueprint("mirrors", __name__)


@blueprint.get("/")
def index() -> str:
    search, token = arguments.search(), visitor_token()
    with site().store.db.reading() as connection:
        page = mirrors.page(connection, search, token, arguments.page_number())
    return render("mirrors.html", page=page)
