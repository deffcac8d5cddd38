"""Bazel fetches an archive and a release's asset by the manual's one rule. Needs TEST_LONG=1."""

import hashlib
import json
import os
import re
from pathlib import Path

from tests.build_tools.manual import HOST, snippet
from tests.support.tools import need

RULE = 'archive = use_repo_rule("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")\n'


def write_registry(folder, install_base):
    """Bazel resolves the modules that its own tools name, though a fetch needs none of them."""
    own = (install_base / "embedded_tools/MODULE.bazel").read_text()
    for name, version in re.findall(r'bazel_dep\(name = "(.+?)", version = "(.+?)"', own):
        module = folder / "modules" / name / version
        module.mkdir(parents=True)
        (module / "MODULE.bazel").write_text(f'module(name = "{name}", version = "{version}")')
        (module / "source.json").write_text(json.dumps({"type": "local_path", "path": str(module)}))


def test_http_archive(machine, site):
    rules = [
        f'archive(name = "r{n}", url = "https://github.com/acme/demo/{path}", '
        f'sha256 = "{hashlib.sha256(content).hexdigest()}", build_file_content = "")\n'
        for n, (path, content) in enumerate(site.files.items())
    ]
    (machine.work / "MODULE.bazel").write_text(RULE + "".join(rules))
    (machine.work / "downloader.cfg").write_text(snippet("Bazel"))
    (machine.work / ".bazelrc").write_text(snippet("Bazel", 1))
    machine.env["JAVA_HOME"] = os.environ.get("JAVA_HOME", "")
    trust, output = machine.home / "trust.jks", machine.home / "bazel"
    keytool = (need("keytool"), "-importcert", "-noprompt", "-storepass", "unused")
    machine.run(*keytool, "-file", site.certificate, "-keystore", trust)
    bazel = (
        need("bazel"),
        "--batch",
        f"--output_user_root={output}",
        f"--install_base={output}/install",
        f"--host_jvm_args=-Djavax.net.ssl.trustStore={trust}",
        "--host_jvm_args=-Djavax.net.ssl.trustStorePassword=unused",
    )
    machine.run(*bazel, "version")  # unpacks it
    write_registry(machine.home / "registry", Path(output, "install"))
    registry = f"--registry={(machine.home / 'registry').as_uri()}"
    machine.run(*bazel, "fetch", registry, "--repo=@r0", "--repo=@r1")
    fetched = output.glob("*/external/*+r[01]/demo-1.0.0/demo.py")
    assert [file.read_text() for file in fetched] == 2 * ["ANSWER = 42\n"]
    assert machine.proxy.asked == {("connect", HOST)}
