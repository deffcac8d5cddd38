"""An upstream's host, as an address on this site names it."""

import re
from dataclasses import dataclass

from forge.base.text import fold
from forge.records.addresses import WEB_PORTS, Address

_HOST = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")
_DEFAULT_PORTS = {str(port) for port in WEB_PORTS.values()}  # `/HOST/PATH` names no scheme
_SSH_HOSTS = {"github.com": "ssh.github.com", "gitlab.com": "altssh.gitlab.com"}


@dataclass(frozen=True)
class Host:
    """The HOST of `/HOST/PATH`."""

    name: str  # in lower case, without `www.`
    port: str = ""  # empty for the default

    @classmethod
    def parse(cls, segment: str) -> "Host | None":
        if not (match := _HOST.fullmatch(fold(segment))):
            return None
        port = match[2] or ""
        return cls(match[1].removeprefix("www."), "" if port in _DEFAULT_PORTS else port)

    def __str__(self) -> str:
        return f"{self.name}:{self.port}" if self.port else self.name

    @property
    def is_certain(self) -> bool:
        """Whether this can only be a host. A bare word such as `git` may be an owner's name."""
        return bool(self.port) or self.name == "localhost" or "." in self.name or ":" in self.name

    @property
    def spellings(self) -> list[str]:
        """The names under which an upstream's address may give this host."""
        names = [self.name, f"www.{self.name}"]
        if self.name in _SSH_HOSTS:
            names.append(_SSH_HOSTS[self.name])
        return names

    def serves(self, address: Address) -> bool:
        """An SSH or git address does not tell the port of the host's pages, so any port fits it."""
        if address.is_web:
            return Host.parse(address.host) == self
        return fold(address.hostname) in self.spellings


def split_host(repository: str) -> tuple[Host | None, str]:
    """Splits `HOST/PATH`. If the first segment may be an owner's name, all of it is the path."""
    first, _, path = repository.partition("/")
    host = Host.parse(first)
    return (host, path) if host and host.is_certain and path else (None, repository)
