"""A server with some of its fixed limits lowered, so that a test need not wait to reach them."""

import os
import subprocess
import sys

from tests.support.site import serving


def serve_lowered(forge, limits):
    """`limits` gives a value for each constant, such as `forge.git.grep.MAX_FILES`."""
    script = [
        f"import {name.rpartition('.')[0]}; {name} = {value}" for name, value in limits.items()
    ]
    script.append("from forge.cli.main import main; main()")
    arguments = ("--data-dir", forge.data, "serve", "--port", "0", "--no-sync")
    log = forge.data.with_name("lowered.log")
    with log.open("w") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-c", "\n".join(script), *arguments],
            env={**os.environ, **forge.env},
            text=True,
            stdout=subprocess.PIPE,
            stderr=stderr,
        )
    return serving(process, log)
