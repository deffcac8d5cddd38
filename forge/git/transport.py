"""What git needs to reach an upstream: the site's proxy, CA and SSH settings, and a login."""

import base64
import functools
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from forge.git.command import Git
from forge.records.addresses import Address, AddressKind

_NETWORK_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|GIT_SSL_\w+|GIT_PROXY_\w+|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|"
    r"GIT_HTTP_PROXY_AUTHMETHOD|SSH_AUTH_SOCK|GIT_SSH_VARIANT|KRB5\w+|USER|LOGNAME"
)
_CONFIG_VARIABLES = (
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
# `url.*.insteadOf` is left out: a site that points github.com at this server would mirror itself.
_NETWORK_KEYS = (
    r"^(http\.(.*\.)?(proxy[a-z]*|ssl[a-z]+|version|pinnedpubkey)"
    r"|core\.(sshcommand|gitproxy)|safe\.directory)$"
)
# The secret travels in the environment, which other users cannot read, not in an argument.
_CREDENTIAL_HELPER = (
    '!f() { printf "username=%s\\npassword=%s\\n" "$FORGE_GIT_USERNAME" "$FORGE_GIT_PASSWORD"; }; f'
)

Config = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Login:
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    ssh_key: Path | None = None
    known_hosts: Path | None = None

    @property
    def in_base64(self) -> str:
        """As HTTP's Basic scheme sends the name and password."""
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


@dataclass(frozen=True)
class Transport:
    git: Git
    options: tuple[str, ...]
    login: Login

    def redact(self, text: str) -> str:
        """Removes the login from a message, since a server may echo what it was sent."""
        if secret := self.login.password or self.login.username:
            text = text.replace(self.login.in_base64, "***").replace(secret, "***")
        return re.sub(r"//[^/@\s]*:[^/@\s]*@", "//***@", text)  # a proxy's password


def site_config() -> Config:
    """The network settings in the user's and the system's git configuration."""
    variables = tuple((name, os.environ[name]) for name in _CONFIG_VARIABLES if name in os.environ)
    return _read_site_config(variables)


@functools.cache
def _read_site_config(variables: tuple[tuple[str, str], ...]) -> Config:
    git = Git(env={"GIT_CONFIG_NOSYSTEM": "0", **dict(variables)})
    found = read_config(git, "--get-regexp", _NETWORK_KEYS)
    # A fetch runs without a home folder, so git could not expand `~` itself.
    return tuple(
        (key, str(Path(value).expanduser()) if value.startswith("~/") else value)
        for key, value in found
    )


def read_config(git: Git, *query: str) -> Config:
    """The keys and values that `git config` prints. A key with no value means true."""
    output = os.fsdecode(git.run("config", "-z", *query, success=(0, 1)))
    entries = (entry.partition("\n") for entry in output.split("\0") if entry)
    return tuple((key, value if has_value else "true") for key, has_value, value in entries)


def site_variables() -> dict[str, str]:
    """The network settings in the environment."""
    env = {name: value for name, value in os.environ.items() if _NETWORK_VARIABLES.fullmatch(name)}
    for name in env.keys() & {"no_proxy", "NO_PROXY"}:
        # Only some versions of curl accept `[::1]`, or spaces in place of commas. Rewrite the
        # list in the form that all accept, so that git and our own requests agree.
        env[name] = ",".join(re.sub(r"[][]", "", env[name]).replace(",", " ").split())
    return env


def transport_for(address: Address, login: Login) -> Transport:
    config = list(site_config())
    env = site_variables()
    env["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
    env["GIT_SSH_COMMAND"] = _ssh_command(dict(config).get("core.sshcommand"), login)
    options: tuple[str, ...] = ()
    if address.is_web and (login.username or login.password):
        # The helper serves one origin only, so a redirect to another host gets no login.
        config.append((f"credential.{address.origin}.helper", _CREDENTIAL_HELPER))
        env |= {"FORGE_GIT_USERNAME": login.username, "FORGE_GIT_PASSWORD": login.password}
    elif address.kind is AddressKind.FOLDER:
        # Git does not hand its settings on to a local upload-pack.
        trusted = [f"-c {shlex.quote(f'{k}={v}')}" for k, v in config if k == "safe.directory"]
        options = (f"--upload-pack=git {' '.join(trusted)} upload-pack",) if trusted else ()
    return Transport(Git(config=config, env=env), options, login)


def _ssh_command(configured: str | None, login: Login) -> str:
    program = shlex.quote(os.environ.get("GIT_SSH") or "ssh")
    command = os.environ.get("GIT_SSH_COMMAND") or configured or program
    options = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes"]
    if login.ssh_key:
        options += ["-oIdentitiesOnly=yes", "-i", str(login.ssh_key)]
    if login.known_hosts:
        options.append(f'-oUserKnownHostsFile="{login.known_hosts}"')
    # Git runs without $HOME, so expand it here. ssh itself finds ~/.ssh in the password file.
    command = re.sub(r"(?<!\S)~(?=/)|\$HOME\b", lambda _: str(Path.home()), command)
    return f"{command} {shlex.join(options)}"
