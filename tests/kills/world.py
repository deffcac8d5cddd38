"""A site with every kind of mirror, its upstreams, and the sites that it trades exports with."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait

from tests.demand.conftest import running_host
from tests.kills.projects import Project
from tests.kills.sites import Site
from tests.support.hosts import http_host
from tests.support.owner_hosts import TOKEN, OwnerHost
from tests.support.release_hosts import sha256
from tests.support.repos import Repo

PRIVATE, DECLARED = "vault/secret", "team/declared"


class World:
    def __init__(self, folder, rng, postgresql, cleanup):
        self.folder, self.rng = folder, rng
        self._postgresql, self.cleanup = postgresql, cleanup
        self._numbers = itertools.count()
        self.host = cleanup.enter_context(running_host(folder / "upstreams"))
        self.site = Site(folder / "site", self.host.root, rng)
        self.outside = Site(folder / "outside", self.host.root, rng)
        self.app, self.far = self.project("team/app"), self.project("far/app")
        self.imported_since = ()  # the option for the next export of `outside`
        self.last_backup = None  # its folder, and the site as it was then
        self.exported_since = ()  # and for the next of `site`
        self.cluster = None  # a copy of the site on PostgreSQL

    def fill(self):
        site = self.site
        site.run("add", self.app.url, *self.app.options)
        site.token = site.run("token", "create", "tests", "--all").strip()
        self.host.project(DECLARED)
        self.declare("As it began")
        owner = self.owner_host("acme")
        owner.create("acme/tool")
        site.run("add", *owner.options)
        self._add_private(owner)
        self.outside.run("add", self.far.url, *self.far.options)
        site.run("import", self.export_from_outside())
        self._add_on_demand("asked/early")
        self.cleanup.enter_context(site.running())
        site.expect(self.app.answers | self.far.answers)
        self.pin(self.pinnable())
        site.check_refs(self.app.name, PRIVATE, DECLARED, "acme/tool", "asked/early")

    def _add_private(self, host):
        """Its login is a secret of the data folder, and its archives are kept files."""
        files = {".gitattributes": "id export-subst\n", "id": "$Format:%H$\n"}
        Repo(host.root / f"{PRIVATE}.git").commit(files=files)
        host.list_only(PRIVATE, private=True)
        self.private_url = f"{host.url}/{PRIVATE}.git".replace("//", f"//robot:{TOKEN}@")
        self.site.run("add", self.private_url)

    def _add_on_demand(self, name):
        """Cron meets the demand. Its first run also syncs the declared mirror."""
        self.host.project(name)
        with self.site.serve(**self.on_demand) as server, ThreadPoolExecutor(1) as pool:
            request = pool.submit(server.fetch, f"/{name}/raw/v1/name")
            while not wait([request], timeout=0.2).done:
                self.site.run("sync", "--due", **self.on_demand)
            request.result()

    @property
    def on_demand(self):
        return {"FORGE_ON_DEMAND": f"{self.host.url}/asked/"}

    def new_name(self, start):
        """Of one length, so that none is a part of another."""
        return f"{start}{next(self._numbers):04}"

    def new_path(self, start):
        return self.folder / self.new_name(start)

    def new_database(self):
        return self.cleanup.enter_context(self._postgresql.database())

    def project(self, name):
        project = Project(self.host, name, self.rng)
        self.cleanup.enter_context(project.api)
        return project

    def owner_host(self, owner):
        host = self.cleanup.enter_context(http_host(self.host.root, kind=OwnerHost))
        host.owner = owner
        return host

    def declare(self, description):
        upstream = f"{self.host.url}/{DECLARED}.git"
        self.site.configure(f'[[mirrors]]\nupstream = "{upstream}"\ndescription = "{description}"')

    def pinnable(self):
        """Two paths with their bytes: one that the site can make, and one that it must download."""
        commit = self.app.repo.git("rev-parse", "topic")
        archive = self.app.repo.output("archive", f"--prefix=app-{commit}/", commit)
        download = f"/{self.app.name}/archive/{self.new_name('deleted')}.zip"
        self.host.files[download] = self.app.noise()
        return {
            f"/{self.app.name}/archive/{commit}.tar": archive,
            download: self.host.files[download],
        }

    def pins_file(self, contents):
        lines = (f"{self.host.url}{path} {sha256(each)}\n" for path, each in contents.items())
        (file := self.new_path("pins")).write_text("".join(lines))
        return file

    def pin(self, contents):
        self.site.run("pin", self.pins_file(contents))
        self.site.expect(contents)

    def pinned(self):
        urls = self.site.run("pin", "--list").split()[1::2]
        return {url.removeprefix(self.host.url) for url in urls}

    def export_from_outside(self):
        self.outside.run("export", folder := self.new_path("export"), *self.imported_since)
        self.imported_since = "--since", folder
        return folder

    def backup(self):
        """The latest one, with the site as it was then."""
        if not self.last_backup:
            self.site.run("backup", folder := self.new_path("backup"))
            self.last_backup = folder, self.site.successor(None)
        return self.last_backup

    def restored(self, database_url=""):
        folder, then = self.backup()
        site = then.successor(self.new_path("restored"), database_url)
        site.run("restore", folder)
        return site

    def remove(self, *names):
        """Keeps the site from growing with the number of rounds."""
        for name in names:
            self.site.run("remove", name)
            self.site.excuse(name.rpartition("/")[2])
