"""The command group, and the one place where errors become messages."""

import gc
import logging
from collections.abc import Callable

import click

from forge import __version__
from forge.base.errors import ForgeError
from forge.cli.commands import LazyCommands, summaries
from forge.cli.data_dir import data_dir_option


class _Commands(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        summaries().format_commands(context, formatter)

    def invoke(self, context: click.Context) -> object:
        try:
            return super().invoke(context)
        except BrokenPipeError:  # as in `forge list | head`; click ends quietly
            raise
        except (ForgeError, OSError) as error:
            from forge.cli.terminal import Terminal  # late, since `forge --help` does not need it

            Terminal().error(str(error))
            raise SystemExit(1) from None


@click.group(
    cls=_Commands,
    commands=LazyCommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="forge")
@data_dir_option
@click.pass_obj
def forge(on_imported: Callable[[], None] | None) -> None:
    """A read-only git forge: mirrors repositories, and serves their branches and archives.

    \b
      forge serve https://github.com/madler/zlib
    """
    if on_imported:  # click calls this function between finding a command and running it
        on_imported()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    gc.disable()  # importing makes many objects and next to no garbage
    forge(prog_name="forge", obj=_start_collecting)


def _start_collecting() -> None:
    gc.freeze()  # no collection walks the imported modules, not even the one at exit
    # A sync makes many small objects and few cycles. At the default threshold of 700, it would
    # spend much of its time collecting garbage.
    gc.set_threshold(20_000)
    gc.enable()
