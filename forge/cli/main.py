"""The command group, and the one place where errors become messages."""

import gc
import logging

import click

from forge import __version__
from forge.base.errors import ForgeError
from forge.cli import (
    backup,
    doctor,
    listing,
    mirrors,
    move_database,
    pins,
    serve,
    sync,
    tokens,
    worker,
)
from forge.cli.common import data_dir_option
from forge.cli.terminal import Terminal


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # as in `forge list | head`; click ends quietly
            raise
        except (ForgeError, OSError) as error:
            Terminal().error(str(error))
            raise SystemExit(1) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="forge")
@data_dir_option
def forge() -> None:
    """A read-only git forge: mirrors repositories, and serves their branches and archives.

    \b
      forge serve https://github.com/madler/zlib
    """


for _command in (
    serve.serve,
    mirrors.add,
    sync.sync,
    listing.list_mirrors,
    mirrors.edit,
    mirrors.remove,
    mirrors.forget,
    pins.pin,
    pins.unpin,
    doctor.doctor,
    tokens.token,
    move_database.move_database,
    backup.backup,
    backup.restore,
    worker.worker,
):
    forge.add_command(_command)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # A sync makes millions of small objects and few cycles. At the default threshold of 700, it
    # would spend much of its time collecting garbage.
    gc.set_threshold(20_000)
    gc.freeze()  # so that no collection, not even the one at exit, walks the imported modules
    forge(prog_name="forge")
