"""The listening socket."""

import socket

from forge.config.settings import Settings
from forge.server import http


def test_unsent_bytes_are_bounded_on_a_python_that_lacks_the_options_name(tmp_path, monkeypatch):
    option = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
    monkeypatch.delattr(socket, "TCP_NOTSENT_LOWAT", raising=False)
    with http.listen(Settings(tmp_path, port=0)) as listener:
        assert listener.getsockopt(socket.IPPROTO_TCP, option) == 2**19
