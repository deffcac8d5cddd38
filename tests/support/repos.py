"""Real git repositories, built to order."""

import os
from pathlib import Path

from tests.support.tools import run

APRIL_2023 = 1682596800
LINK, PROGRAM, SUBMODULE = "120000", "100755", "160000"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 3145728\n"


def raw(text):
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


def git(*arguments, stdin=b"", cwd=None, **variables):
    env = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "TZ": "UTC",
        **{f"GIT_{who}_NAME": "Tester" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "tester@example.org" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_DATE": f"{APRIL_2023} +0000" for who in ("AUTHOR", "COMMITTER")},
        **variables,
    }
    return run("git", *(raw(str(each)) for each in arguments), input=stdin, env=env, cwd=cwd)


class Repo:
    """A bare repository: an upstream to change, or a mirror's to inspect."""

    def __init__(self, path):
        self.path = Path(path)
        self._commits = 0
        if not self.path.exists():
            git("init", "-q", "--bare", "--template=", "-b", "main", self.path)

    def __str__(self):
        return str(self.path)

    def output(self, *arguments, **options):
        return git("--git-dir", self.path, *arguments, **options)

    def git(self, *arguments, **options):
        return self.output(*arguments, **options).decode("utf-8", "surrogateescape").rstrip("\n")

    def refs(self, *prefixes):
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def branches_and_tags(self):
        return self.refs("refs/heads", "refs/tags")

    def has(self, object_id):
        return "missing" not in self.git("cat-file", "--batch-check", stdin=raw(object_id))

    def commit(
        self,
        branch="main",
        files=None,
        *,
        parents=None,
        message=None,
        author="Tester",
        at=APRIL_2023,
        authored_at=None,
    ):
        """`files` maps a path to content, (mode, content), or None to delete it.

        The parent is the branch's tip, or else main's, unless `parents` says otherwise.
        """
        self._commits += 1
        if parents is None:
            heads = self.refs(f"refs/heads/{branch}", "refs/heads/main")
            tip = heads.get(f"refs/heads/{branch}") or heads.get("refs/heads/main")
            parents = [tip] if tip else []
        script = [
            raw(f"commit refs/heads/{branch}\nmark :1\n"),
            raw(f"author {author} <a@example.org> {authored_at or at} +0000\n"),
            raw(f"committer Tester <tester@example.org> {at} +0000\n"),
            _data(message or f"Commit {self._commits}"),
            *(raw(f"{'merge' if n else 'from'} {parent}\n") for n, parent in enumerate(parents)),
        ]
        for path, content in ({"f": f"{self._commits}\n"} if files is None else files).items():
            script.append(_file_change(path, content))
        stdin = b"".join([*script, b"\nget-mark :1\n"])
        return self.git("fast-import", "--quiet", "--force", stdin=stdin)

    def rewrite(self, branch, files=None):
        """Replaces the branch's last commit, as an amend and a forced push do."""
        parents = self.git("log", "-1", "--format=%P", f"refs/heads/{branch}").split()
        return self.commit(branch, files, parents=parents)

    def raw_commit(self, branch, tree, who, header=b"", message=b""):
        """A commit that git would not write, but does accept."""
        parent = raw(self.git("rev-parse", "main"))
        text = b"tree %s\nparent %s\nauthor %s\ncommitter %s\n%s\n%s\n"
        text %= (raw(tree), parent, who, who, header, message)
        commit = self.git("hash-object", "-t", "commit", "-w", "--literally", "--stdin", stdin=text)
        self.set(f"refs/heads/{branch}", commit)
        return commit

    def set(self, ref, target):
        self.git("update-ref", ref, target)

    def set_many(self, refs):
        """None deletes a ref."""
        lines = (f"update {ref} {to}\n" if to else f"delete {ref}\n" for ref, to in refs.items())
        self.git("update-ref", "--stdin", stdin=raw("".join(lines)))

    def delete(self, ref):
        self.git("update-ref", "-d", ref)


def _data(content):
    return b"data %d\n%s\n" % (len(raw(content)), raw(content))


def _file_change(path, content):
    quoted = raw(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    if content is None:
        return b'D "%s"\n' % quoted
    mode, content = content if isinstance(content, tuple) else ("100644", content)
    if mode == SUBMODULE:
        return b'M 160000 %s "%s"\n' % (raw(content), quoted)
    return b'M %s inline "%s"\n%s' % (raw(mode), quoted, _data(content))


def linking(**submodules):
    """Files that make each path a submodule, given its address and commit."""
    text = "".join(
        f'[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n'
        for path, (url, _) in submodules.items()
    )
    return {".gitmodules": text} | {p: (SUBMODULE, c) for p, (_, c) in submodules.items()}
