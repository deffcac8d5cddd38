"""A mirror whose archives stop halfway through their build, until a test lets them end or fail."""

import contextlib
import itertools
import random

from tests.support.packages import DEMO_PACKAGE
from tests.support.repos import Repo
from tests.support.tools import shim

_TAGS = 40


class Halting:
    def __init__(self, folder, forge):
        self.forge = forge
        self.upstream = Repo(folder / "up.git")
        noise = random.Random(1).randbytes(3_000_000)
        self.commit = self.upstream.commit(files={**DEMO_PACKAGE, "noise": noise})
        self.upstream.set_many({f"refs/tags/v{n}": self.commit for n in range(_TAGS)})
        forge.run("add", self.upstream)
        self._numbers = itertools.count()
        self._started, self._halt, self._break = (folder / n for n in ("started", "halt", "break"))
        self.path = shim(
            folder / "bin",
            "git",
            f"""case "$*" in archive*--prefix=up-* | archive*'--prefix= '*)
              out={folder}/out.$$
              trap 'rm -f $out' EXIT
              "$REAL" "$@" >$out || exit
              echo $PPID >>{self._started}
              head -c 2000000 $out
              while [ -e {self._halt} ]; do sleep 0.02; done
              if [ -e {self._break} ]; then echo 'fatal: a broken pack' >&2; exit 128; fi
              tail -c +2000001 $out
              exit
            esac
            exec "$REAL" "$@" """,
        )

    @property
    def builders(self):
        """For each build so far, the id of the process that ran it."""
        return [*map(int, self._started.read_text().split())] if self._started.exists() else []

    def address(self, suffix="tar"):
        """The released address of an archive that has never been built."""
        tag = f"v{next(self._numbers)}"
        return f"/up/-/archive/{tag}/up-{tag}.{suffix}"

    def link(self, suffix="tar"):
        """The same as a page links it."""
        return f"{self.address(suffix)}?commit={self.commit}"

    @contextlib.contextmanager
    def halted(self):
        self._halt.touch()
        try:
            yield
        finally:
            self._halt.unlink()

    @contextlib.contextmanager
    def broken(self):
        """Git fails where it would go on."""
        self._break.touch()
        try:
            yield
        finally:
            self._break.unlink()
