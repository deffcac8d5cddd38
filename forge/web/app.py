"""The application factory."""

from flask import Flask

from forge.resources import resource_dir
from forge.web import downloads, service, webhooks
from forge.web.errors import install_error_pages
from forge.web.headers import add_standard_headers
from forge.web.language import install_translations
from forge.web.pages import branches, history, mirrors, sign_in, tags
from forge.web.rendering import configure_templates
from forge.web.routing import route_request
from forge.web.site import Site

_VIEWS = (mirrors, branches, tags, history, sign_in, downloads, webhooks, service)


def create_app(site: Site) -> Flask:
    app = Flask(__name__, template_folder=resource_dir("templates"), static_url_path="/-/static")
    app.extensions["forge"] = site
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.before_request(route_request)
    app.after_request(add_standard_headers)
    install_translations(app)
    configure_templates(app)
    install_error_pages(app)
    for module in _VIEWS:
        app.register_blueprint(module.blueprint)
    return app
