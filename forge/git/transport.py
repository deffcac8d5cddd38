"""What git needs to reach an upstream: the site's proxy, CA and SSH settings, and a login."""

import base64
import functools
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from forge.git.command import Git

_NETWORK_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|GIT_SSL_\w+|GIT_PROXY_\w+|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|"
    r"SSH_AUTH_SOCK|GIT_SSH_VARIANT|KRB5\w+|USER|LOGNAME"
)
# Not `url.*.insteadOf`: on a site that points github.com at this mirror, it would mirror itself.
_NETWORK_KEYS = (
    r"^(http\.(.*\.)?(proxy[a-z]*|ssl[a-z]+|version|pinnedpubkey)"
    r"|core\.(sshcommand|gitproxy)|safe\.directory)$"
)
# The secret travels in the environment, which other users cannot read, not in an argument.
_CREDENTIAL_HELPER = (
    '!f() { printf "username=%s\\npassword=%s\\n" "$FORGE_GIT_USERNAME" "$FORGE_GIT_PASSWORD"; }; f'
)


@dataclass(frozen=True)
class Login:
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    ssh_key: Path | None = None
    known_hosts: Path | None = None


@dataclass(frozen=True)
class Transport:
    git: Git
    options: tuple[str, ...]
    login: Login

    def redact(self, text: str) -> str:
        """Removes the login from a message, since a server may echo what it was sent."""
        username, password = self.login.username, self.login.password
        if username or password:
            basic = base64.b64encode(f"{username}:{password}".encode()).decode()
            text = text.replace(basic, "***").replace(password or username, "***")
        return re.sub(r"//[^/@\s]*:[^/@\s]*@", "//***@", text)  # a proxy's password


@functools.cache
def _site_config() -> tuple[tuple[str, str], ...]:
    """The network settings in the user's and the system's git configuration."""
    locations = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
    env = {name: os.environ[name] for name in locations if name in os.environ}
    env["GIT_CONFIG_NOSYSTEM"] = os.environ.get("GIT_CONFIG_NOSYSTEM", "0")
    output = Git(env=env).run("config", "-z", "--get-regexp", _NETWORK_KEYS, success=(0, 1))
    config = []
    for entry in filter(None, os.fsdecode(output).split("\0")):
        key, has_value, value = entry.partition("\n")
        if value.startswith("~/"):  # git will run without a home
            value = str(Path(value).expanduser())
        config.append((key, value if has_value else "true"))
    return tuple(config)


def transport_for(url: str, login: Login) -> Transport:
    config = list(_site_config())
    env = {name: value for name, value in os.environ.items() if _NETWORK_VARIABLES.fullmatch(name)}
    env["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
    env["GIT_SSH_COMMAND"] = _ssh_command(dict(config).get("core.sshcommand"), login)
    options: tuple[str, ...] = ()
    if url.startswith(("http://", "https://")) and (login.username or login.password):
        # Scoped to one origin, so a redirect to another host gets nothing.
        origin = urlsplit(url)
        config.append((f"credential.{origin.scheme}://{origin.netloc}.helper", _CREDENTIAL_HELPER))
        env |= {"FORGE_GIT_USERNAME": login.username, "FORGE_GIT_PASSWORD": login.password}
    elif url.startswith(("/", "file://")):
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
    # ssh finds ~/.ssh through the password file; only the shell needs help with `~` and $HOME.
    command = re.sub(r"(?<!\S)~(?=/)|\$HOME\b", lambda _: str(Path.home()), command)
    return f"{command} {shlex.join(options)}"
