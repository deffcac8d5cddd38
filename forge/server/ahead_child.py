"""The program that builds new tags ahead. It reads its work, and prints each archive's outcome."""

import logging
import os
import pickle
import sys
import threading
from contextlib import closing, nullcontext

from forge.archives.ahead import AheadBuilder
from forge.archives.service import Archives
from forge.base.errors import ForgeError
from forge.store.folder import open_store


def _end_with_server() -> None:
    os.read(0, 1)
    os._exit(0)  # a build may be cut off at any step, and git ends with us


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("forge.archives.service").setLevel(logging.ERROR)  # the server has said it
    settings, arrivals = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_server, daemon=True).start()
    try:
        with (
            open_store(settings) as store,
            closing(Archives(store, lambda _archive: nullcontext())) as archives,
        ):
            builder = AheadBuilder(store, archives)
            for arrival in arrivals:
                for outcome in builder.build(arrival):
                    os.write(1, f"{outcome}\n".encode())
    except ForgeError as error:
        logging.getLogger(__name__).warning("cannot build new tags ahead: %s", error)


if __name__ == "__main__":
    main()
