"""A host that serves git repositories and their Git LFS objects, after git-lfs's `docs/api`.

with lfs_host(folder) as host:
    repo = host.repo("team/game")
    repo.commit(files={".gitattributes": TRACK_BIN, "a.bin": host.add("team/game", b"content")})
    forge add {host.url}/team/game.git --lfs
"""

import base64
import contextlib
import hashlib
import json
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import parse_qs, unquote

from tests.support.hosts import HttpHost, _Handler, http_host
from tests.support.repos import Repo

MEDIA_TYPE = "application/vnd.git-lfs+json"
TRACK_BIN = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
SIGNATURE = "s1gnature-0f-the-href"
TICKET = "Ticket t1cket-0f-the-action"
# As GitHub's users quote it.
SPENT_QUOTA = (403, "This repository exceeded its LFS budget.")

_BATCH = re.compile(r"/(.+)\.git/info/lfs/objects/batch")
_OBJECT = re.compile(r"/storage/(.+)/([0-9a-f]{64})\?(.*)")


def oid_of(content):
    return hashlib.sha256(content).hexdigest()


def pointer_text(content):
    return pointer_to(oid_of(content), len(content))


def pointer_to(oid, size):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"


class _LfsHandler(_Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def do_GET(self):
        old, _, rest = self.path[1:].partition(".git/")
        new = self.server.renamed.get(old)
        if new and (self.server.redirects_lfs or not rest.startswith("info/lfs/")):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return self.answer(301, {"Location": f"/{new}.git/{rest}"})
        if found := _OBJECT.fullmatch(self.path):
            return self._download(unquote(found[1]), found[2], parse_qs(found[3]))
        if (found := _BATCH.fullmatch(self.path)) and self.command == "POST":
            body = self.rfile.read(int(self.headers["Content-Length"]))
            return self._batch(unquote(found[1]), json.loads(body))
        return super().do_GET()

    do_POST = do_GET

    def _batch(self, name, request):
        host, objects = self.server, request["objects"]
        host.batches.append([each["oid"] for each in objects])
        host.batch_headers.append(self.headers)
        if host.next_answers:
            return self.answer(*host.next_answers.pop(0))
        if host.redirect_to:
            return self.answer(307, {"Location": host.redirect_to + self.path})
        if refusal := self._refusal(name, request):
            status, message = refusal
            challenge = {"LFS-Authenticate": 'Basic realm="Git LFS"'} if status == 401 else {}
            return self._json(status, {"message": message}, challenge)
        answers = [each | self._outcome(name, each["oid"]) for each in objects]
        return self._json(200, {"transfer": "basic", "objects": answers})

    def _refusal(self, name, request):
        host, sent = self.server, self.headers.get("Authorization", "")
        login = base64.b64decode(sent[6:]).decode() if sent.startswith("Basic ") else ""
        password = host.lfs_passwords.get(name, host.password)
        if password and login.partition(":")[2] != password and sent != host.ssh_grant:
            return 401, f"Credentials needed, not {login}"  # some repeat what they were sent
        types = self.headers["Accept"], self.headers["Content-Type"].partition(";")[0]
        if types != (MEDIA_TYPE, MEDIA_TYPE):
            return 406, "Not acceptable"
        if not (host.root / f"{name}.git").is_dir():
            return 404, "Repository not found"
        if request["operation"] != "download":
            return 403, "This host takes no uploads"
        if len(request["objects"]) > host.batch_limit:
            return 413, "Too many objects"
        return host.refusal

    def _outcome(self, name, oid):
        host = self.server
        if error := host.object_errors.get(oid):
            return {"error": {"code": error[0], "message": error[1]}}
        if not host.object_path(name, oid).exists():
            return {"error": {"code": 404, "message": "Object does not exist"}}
        query = f"signature={SIGNATURE}&batch={len(host.batches)}"
        action = {
            "href": f"{host.storage_url or host.url}/storage/{name}/{oid}?{query}",
            "header": {"Authorization": TICKET},
            "expires_in": 3600,
        }
        return {"authenticated": True, "actions": {"download": action | host.action}}

    def _json(self, status, value, headers=()):
        self.answer(
            status, {"Content-Type": MEDIA_TYPE, **dict(headers)}, json.dumps(value).encode()
        )

    def _download(self, name, oid, query):
        host, path = self.server, self.server.object_path(name, oid)
        host.downloads.append(oid)
        host.download_headers.append(self.headers)
        host.before_download(oid)
        if host.next_downloads:
            return self.answer(*host.next_downloads.pop(0))
        if host.storage_redirect:
            return self.answer(302, {"Location": host.storage_redirect + self.path})
        if query["signature"] != [SIGNATURE] or int(query["batch"][0]) <= host.expired_batches:
            return self.answer(403, {}, b"Request has expired")
        if host.storage_login not in (None, self.headers.get("Authorization")):
            return self.answer(401, {})
        if oid in host.wrong_bytes:
            return self.answer(200, {}, host.wrong_bytes[oid])
        return self._send(path) if path.exists() else self.answer(404, {})

    def _send(self, path):
        size = path.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d+)-\d*", self.headers.get("Range", ""))
        start = int(wanted[1]) if wanted else 0
        if wanted and start >= size:
            return self.answer(416, {"Content-Range": f"bytes */{size}"})
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", size - start)
        if wanted:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        cut = self.server.cuts.pop(0) if self.server.cuts else None
        self.close_connection = cut is not None
        with contextlib.suppress(OSError), path.open("rb") as file:
            self.end_headers()
            if cut != 0:
                self.connection.sendfile(file, start, cut)
        return None


class LfsHost(HttpHost):
    """Set its attributes to make it strict or faulty. `password` guards git and LFS alike."""

    refusal = None  # the status and message for every batch, such as SPENT_QUOTA
    batch_limit = 100
    redirects_lfs = True  # whether `renamed` holds for the batch API too
    storage_url = None  # for hrefs: the `url` of another `lfs_host` on the same folder
    storage_redirect = None  # such a `url`, to which downloads are redirected
    storage_login = TICKET  # the `Authorization` that a download needs, or None
    ssh_grant = "RemoteAuth gr4nt-0ver-ssh"  # opens the batch API as the password does
    expired_batches = 0  # the hrefs of so many first batches get 403

    def __init__(self, root):
        super().__init__(Path(root))
        self.RequestHandlerClass = _LfsHandler
        self.lfs_passwords = {}  # by repository, in place of `password`
        self.renamed = {}  # each old name's new one
        self.object_errors = {}  # by id, a code and a message
        self.wrong_bytes = {}  # by id, what is sent instead
        self.action = {}  # replaces fields of every download action
        self.next_answers, self.next_downloads = [], []  # (status, headers, body), each used once
        self.cuts = []  # each download in turn ends after so many bytes
        self.before_download = lambda oid: None
        # What it has seen: the ids of each batch, and the id of each download.
        self.batches, self.batch_headers = [], []
        self.downloads, self.download_headers = [], []
        self.connections = []

    def repo(self, name):
        """Served at `{url}/{name}.git`. Its folder is an upstream with LFS objects too."""
        return Repo(self.root / f"{name}.git")

    def object_path(self, name, oid):
        return self.root / f"{name}.git/lfs/objects" / oid[:2] / oid[2:4] / oid

    def add(self, name, content):
        """Stores an object for that repository, and returns the text of its pointer."""
        self._place_for(name, oid_of(content)).write_bytes(content)
        return pointer_text(content)

    def add_file(self, name, path):
        """The same for a large file, which is moved."""
        with path.open("rb") as file:
            oid, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        shutil.move(path, self._place_for(name, oid))
        return pointer_to(oid, size)

    def remove(self, name, content):
        self.object_path(name, oid_of(content)).unlink()

    def _place_for(self, name, oid):
        self.repo(name)
        path = self.object_path(name, oid)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def stop(self):
        """From now on it refuses connections, and those that clients kept open are cut."""
        self.shutdown()
        self.socket.close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def lfs_host(root, *, tls=False):
    with http_host(root, tls=tls, kind=LfsHost) as host:
        try:
            yield host
        finally:
            host.stop()
