"""Starts forge and its peers on loopback, and stops them again."""

import contextlib
import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.hosts import free_port

_GITEA_CONFIG = """\
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[migrations]
ALLOW_LOCALNETWORKS = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
"""


@dataclass(frozen=True)
class Server:
    url: str
    pid: int


@contextlib.contextmanager
def running(command: list[str], port: int, **options: Any) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield process.pid
        finally:
            process.terminate()


def forge_command(data: Path, *arguments: str, program: Path | None = None) -> list[str]:
    """`program` is the `forge` of another release."""
    start = [str(program)] if program else [sys.executable, "-m", "forge"]
    return [*start, "--data-dir", str(data), *arguments]


@contextlib.contextmanager
def forge(
    data: Path, *arguments: str, program: Path | None = None, syncs: bool = False, **options: Any
) -> Iterator[Server]:
    port = free_port()
    flags = ["--port", str(port), *([] if syncs else ["--no-sync"])]
    command = forge_command(data, "serve", *flags, *arguments, program=program)
    with running(command, port, **options) as pid:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/-/healthz").close()
        yield Server(f"http://127.0.0.1:{port}", pid)


@contextlib.contextmanager
def git_daemon(folder: Path) -> Iterator[Server]:
    port = free_port()
    exec_path = subprocess.check_output(["git", "--exec-path"], text=True).strip()
    options = ["--listen=127.0.0.1", f"--port={port}", "--export-all", f"--base-path={folder}"]
    with running([f"{exec_path}/git-daemon", "--log-destination=none", *options], port) as pid:
        yield Server(f"git://127.0.0.1:{port}", pid)


@contextlib.contextmanager
def gitea(home: Path, mirrors: dict[str, str]) -> Iterator[Server]:
    """Gitea with each upstream mirrored as `bench/NAME`. It refuses to run as root."""
    program = shutil.which("gitea")
    if not program:
        raise SystemExit("the benchmark needs gitea on PATH")
    port, is_new = free_port(), not home.exists()
    home.mkdir(exist_ok=True)
    (home / "app.ini").write_text(_GITEA_CONFIG.format(port=port))
    user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    options: dict[str, Any] = {"cwd": home}
    options["env"] = {"PATH": os.environ["PATH"], "HOME": str(home), "USER": user.pw_name}
    if os.geteuid() == 0:
        options |= {"user": user.pw_uid, "group": user.pw_gid}
        for path in (home, home / "app.ini"):
            os.chown(path, user.pw_uid, user.pw_gid)
    command = [program, "--work-path", str(home), "--config", str(home / "app.ini")]
    with running([*command, "web"], port, **options) as pid:
        url = f"http://127.0.0.1:{port}"
        if is_new:
            account = ["--username=bench", "--email=bench@example.org", "--random-password"]
            flags = ["--must-change-password=false", "--access-token"]
            said = subprocess.check_output(
                [*command, "admin", "user", "create", *account, *flags], text=True, **options
            )
            token = next(word for word in said.split() if len(word) == 40)
            for name, upstream in mirrors.items():
                _gitea_mirror(url, token, name, upstream)
        yield Server(f"{url}/bench", pid)


def _gitea_mirror(url: str, token: str, name: str, upstream: str) -> None:
    body = json.dumps({"clone_addr": upstream, "repo_name": name, "mirror": True}).encode()
    headers = {"Authorization": f"token {token}", "Content-Type": "application/json"}
    urllib.request.urlopen(
        urllib.request.Request(f"{url}/api/v1/repos/migrate", body, headers)
    ).close()


def cgit_command(work: Path, repository: Path, path: str) -> str | None:
    """A shell command that runs cgit for one request as a CGI program, with no web server."""
    program = shutil.which("cgit.cgi", path=f"{os.environ['PATH']}:/usr/lib/cgit")
    config = work / "cgitrc"
    config.write_text(f"snapshots=all\nvirtual-root=/\nrepo.url=r\nrepo.path={repository}\n")
    return program and f"CGIT_CONFIG={config} PATH_INFO=/r/{path} {program}"
