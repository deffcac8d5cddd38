"""The application factory."""

from flask import Flask

from forge.base.resources import resource_dir
from forge.web.access import take_secrets_from_query
from forge.web.demand.answering import answer
from forge.web.display.language import install_translations
from forge.web.display.rendering import configure_templates
from forge.web.errors import install_error_handlers
from forge.web.github_api import commits as github_commits
from forge.web.github_api import contents, objects, refs, repositories
from forge.web.github_api import releases as github_releases
from forge.web.gitlab_api import branches_and_tags as api_refs
from forge.web.gitlab_api import commits as api_commits
from forge.web.gitlab_api import files as api_files
from forge.web.gitlab_api import merge_requests as api_merge_requests
from forge.web.gitlab_api import projects as api_projects
from forge.web.gitlab_api import releases as api_releases
from forge.web.headers import finish_response
from forge.web.metrics import note_kind
from forge.web.operations import service, webhooks
from forge.web.pages import (
    branches,
    commits,
    compare,
    file,
    find_file,
    github_pages,
    github_release_pages,
    history,
    log,
    mirrors,
    releases,
    search,
    sign_in,
    status,
    switcher,
    tags,
    tree,
)
from forge.web.pulls import changes as pull_changes
from forge.web.pulls import listing as pull_listing
from forge.web.pulls import page as pull_page
from forge.web.pulls import patches as pull_patches
from forge.web.routing import AnyPath, Encoded
from forge.web.site import Site
from forge.web.transfers import assets, clone, downloads, lfs_api, patches, raw

_PAGES = (mirrors, branches, tags, history, sign_in, status, github_pages)
_CODE_PAGES = (tree, file, log, commits, compare, switcher)
_SEARCHES = (find_file, search)
_RELEASE_PAGES = (releases, github_release_pages)
_PULL_PAGES = (pull_listing, pull_page, pull_changes, pull_patches)
_GITLAB_API = (api_projects, api_refs, api_commits, api_files, api_merge_requests, api_releases)
_GITHUB_API = (repositories, github_commits, refs, objects, contents, github_releases)
_TRANSFERS = (downloads, raw, patches, assets, clone, lfs_api)
_OPERATIONS = (webhooks, service)
_VIEWS = (
    _PAGES
    + _CODE_PAGES
    + _RELEASE_PAGES
    + _SEARCHES
    + _PULL_PAGES
    + _GITLAB_API
    + _GITHUB_API
    + _TRANSFERS
    + _OPERATIONS
)


def create_app(site: Site) -> Flask:
    app = Flask(__name__, template_folder=resource_dir("templates"), static_url_path="/-/static")
    app.extensions["forge"] = site
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.url_map.redirect_defaults = False
    app.url_map.converters.update(path=AnyPath, encoded=Encoded)
    app.before_request(take_secrets_from_query)
    app.before_request(answer)
    app.after_request(finish_response)
    app.teardown_request(note_kind)
    install_translations(app)
    configure_templates(app)
    install_error_handlers(app)
    for module in _VIEWS:
        app.register_blueprint(module.blueprint)
    return app
