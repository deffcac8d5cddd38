"""Works out the proxy and TLS settings that git would use for an HTTP address."""

import functools
from collections.abc import Mapping
from urllib.parse import urlsplit

from forge.git.command import Git
from forge.git.transport import Config, read_config, site_config, site_variables

# Each variable overrides the `http.*` key beside it.
_OVERRIDES = {
    "GIT_SSL_CAINFO": "sslcainfo",
    "GIT_SSL_CAPATH": "sslcapath",
    "GIT_SSL_CERT": "sslcert",
    "GIT_SSL_CERT_TYPE": "sslcerttype",
    "GIT_SSL_KEY": "sslkey",
    "GIT_SSL_KEY_TYPE": "sslkeytype",
    "GIT_SSL_VERSION": "sslversion",
    "GIT_SSL_CIPHER_LIST": "sslcipherlist",
    "GIT_HTTP_PROXY_AUTHMETHOD": "proxyauthmethod",
    "GIT_PROXY_SSL_CAINFO": "proxysslcainfo",
    "GIT_PROXY_SSL_CERT": "proxysslcert",
    "GIT_PROXY_SSL_KEY": "proxysslkey",
}
# In order of precedence. Git and curl both ignore an upper-case HTTP_PROXY.
_PROXY_VARIABLES = {
    "http": ("http_proxy", "all_proxy", "ALL_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
}


def http_settings(url: str, upstream: str = "") -> dict[str, str]:
    """Git's `http.*` keys in lower case and without that prefix, with the variables applied.

    `proxy` and `noproxy` are always present, and may be empty. `upstream` is the repository for
    which the request is made: settings for its address also hold for the rest of its host.
    """
    config, variables = site_config(), site_variables()
    http = [(key, value) for key, value in config if key.startswith("http.")]
    per_url = tuple((key, value) for key, value in http if key.count(".") > 1)
    settings = {key.removeprefix("http."): value for key, value in http if key.count(".") == 1}
    if per_url:
        settings |= _inherited(per_url, url, upstream)
        # Parts of the path beyond the longest key cannot matter, and each new URL starts git.
        parts = max(3, *(key.count("/") + 1 for key, _ in per_url))
        settings |= _matching(per_url, "/".join(url.split("/")[:parts]))
    settings |= {key: variables[name] for name, key in _OVERRIDES.items() if name in variables}
    if "GIT_SSL_NO_VERIFY" in variables:  # whatever its value is
        settings["sslverify"] = "false"
    settings.setdefault("proxy", _first_set(variables, _PROXY_VARIABLES[urlsplit(url).scheme]))
    settings["noproxy"] = _first_set(variables, ("no_proxy", "NO_PROXY"))
    return settings


def _first_set(variables: Mapping[str, str], names: tuple[str, ...]) -> str:
    """As in git, a variable that is set but empty hides those after it."""
    return next((variables[name] for name in names if name in variables), "")


def _inherited(per_url: Config, url: str, upstream: str) -> dict[str, str]:
    """The upstream's settings, if `url` is on the same host or on its `api.` host, as at GitHub."""
    asked, known = urlsplit(url), urlsplit(upstream)
    if asked.scheme != known.scheme or _port(url) != _port(upstream):
        return {}
    if asked.hostname == known.hostname:
        return dict(_matching(per_url, upstream))
    if asked.hostname == f"api.{(known.hostname or '').removeprefix('www.')}":
        # A pinned public key holds only for the host that it was given for.
        return {key: value for key, value in _matching(per_url, upstream) if key != "pinnedpubkey"}
    return {}


def _port(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


@functools.lru_cache(maxsize=256)
def _matching(per_url: Config, url: str) -> Config:
    """Asks git which `http.<url>.*` keys apply, since its rules for matching are complicated."""
    found = read_config(Git(config=per_url), "--get-urlmatch", "http", url)
    return tuple((key.removeprefix("http."), value) for key, value in found)
