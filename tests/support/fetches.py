"""Requests in git's protocol, and a wrapper around git that counts, stalls and breaks fetches."""

import contextlib

from tests.support.tools import shim


def packets(*lines):
    """A number stands for that special packet: 0 is a flush, and 1 a delimiter."""
    return b"".join(
        b"%04x" % line if isinstance(line, int) else b"%04x%s\n" % (len(line) + 5, line.encode())
        for line in lines
    )


class Fetches:
    def __init__(self, folder):
        self._runs, self._hold, self.break_ = (folder / n for n in ("runs", "hold", "break"))
        self._runs.touch()
        self.path = shim(
            folder / "bin",
            "git",
            f"""[ "$1" = upload-pack ] || exec "$REAL" "$@"
            out={folder}/out.$$
            "$REAL" "$@" >$out; status=$?
            if ! grep -q PACK $out; then echo other >>{self._runs}; cat $out; exit $status; fi
            echo pack >>{self._runs}
            head -c 100 $out
            while [ -e {self._hold} ]; do sleep 0.02; done
            [ -e {self.break_} ] && exit 1
            tail -c +101 $out
            exit $status""",
        )

    def count(self, kind="pack"):
        return self._runs.read_text().split().count(kind)

    def reset(self):
        self._runs.write_text("")
        self.break_.unlink(missing_ok=True)

    @contextlib.contextmanager
    def held(self):
        """Each pack stops after its first bytes."""
        self._hold.touch()
        try:
            yield
        finally:
            self._hold.unlink()
