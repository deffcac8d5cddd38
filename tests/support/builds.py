"""A wrapper around git that counts, stalls and breaks the builds of the mirror `up`."""

import contextlib

from tests.support.tools import shim, wait_until


class Builds:
    def __init__(self, folder):
        self.started, self.hold, self.break_ = (folder / n for n in ("started", "hold", "break"))
        self.folder = folder
        # The Nth build stops twice: after reading the repository, and halfway through its output.
        self.path = shim(
            folder / "bin",
            "git",
            f"""case "$*" in archive*--prefix=up-* | archive*'--prefix= '*)
              out={folder}/out.$$
              "$REAL" "$@" >$out || exit
              echo >>{self.started}
              number=$(($(wc -l <{self.started})))
              while [ -e {self.hold} ]; do sleep 0.02; done
              if [ -e {self.break_} ]; then head -c 3000 $out; exit 1; fi
              head -c 600000 $out
              while [ -e {folder}/halfway.$number ]; do sleep 0.02; done
              exec tail -c +600001 $out
            esac
            exec "$REAL" "$@" """,
        )

    @property
    def count(self):
        return len(self.started.read_text()) if self.started.exists() else 0

    def wait_for(self, count):
        wait_until(lambda: self.count >= count)

    @contextlib.contextmanager
    def held(self):
        self.hold.touch()
        try:
            yield
        finally:
            self.hold.unlink()

    def stop_halfway(self, number):
        """Returns what lets that build go on."""
        (self.folder / f"halfway.{number}").touch()
        return (self.folder / f"halfway.{number}").unlink
