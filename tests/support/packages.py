"""A Python package that pip can install with no index."""

import sys

from tests.support.tools import run

_BACKEND = """\
import zipfile
def build_wheel(folder, *args, **kwargs):
    with zipfile.ZipFile(folder + "/demo-1-py3-none-any.whl", "w") as wheel:
        wheel.write("demo.py")
        wheel.writestr("demo-1.dist-info/METADATA", "Metadata-Version:2.1\\nName:demo\\nVersion:1")
        wheel.writestr("demo-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("demo-1.dist-info/RECORD", "")
    return "demo-1-py3-none-any.whl"
"""
DEMO_PACKAGE = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n',
    "b.py": _BACKEND,
    "demo.py": "ANSWER = 42\n",
}


def pip_install(requirement, target):
    options = ("--no-index", "--no-cache-dir", "--no-build-isolation", "--target", target)
    run(sys.executable, "-m", "pip", "install", *options, requirement)
