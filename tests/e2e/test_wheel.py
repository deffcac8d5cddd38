import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.site import serving
from tests.support.tools import run
from tests.support.unpack import files_of


def test_the_built_wheel_works_from_any_folder(tmp_path, upstream):
    build = (sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path)
    run(*build, Path(__file__).parents[2])
    [wheel] = tmp_path.glob("*.whl")
    target = tmp_path / "installed"
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", target, wheel
    )
    # -S leaves out the editable install, which would hide a file that the wheel lacks.
    env = {**os.environ, "PYTHONPATH": f"{target}:{sysconfig.get_path('purelib')}"}
    env["FORGE_DATA_DIR"] = str(tmp_path / "data")
    command = [sys.executable, "-S", target / "bin/forge", "serve", "--port=0", upstream.path]
    with (tmp_path / "log").open("w") as log:
        options = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
        process = subprocess.Popen(command, cwd=tmp_path, env=env, **options)
    with serving(process, tmp_path / "log") as server:
        page = server.page("/up/-/branches?lang=zh")
        assert "默认分支" in page.text
        server.fetch(page.select_one("link[rel=stylesheet]")["href"])
        assert "f" in files_of(server.fetch(page.select_one(".download a")["href"]).content)
