"""The command group, and the one place where errors become messages."""

import logging

import click

from forge import __version__
from forge.cli import doctor, listing, mirrors, serve, sync, tokens
from forge.cli.common import data_dir_option
from forge.cli.terminal import Terminal
from forge.errors import ForgeError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="forge")
@data_dir_option
def forge() -> None:
    """A read-only git forge: mirrors repositories, and serves their branches and archives.

    \b
      forge serve https://github.com/madler/zlib
    """


for _command in (
    *(serve.serve, mirrors.add, sync.sync, listing.list_mirrors, mirrors.edit, mirrors.remove),
    *(mirrors.forget, doctor.doctor, tokens.token),
):
    forge.add_command(_command)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        forge(prog_name="forge")
    except (ForgeError, OSError) as error:
        Terminal().error(str(error))
        raise SystemExit(1) from None
