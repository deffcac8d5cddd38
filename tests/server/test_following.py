"""What the I/O loop sends of a file that is not confirmed yet."""

import io

from forge.base.growing import Growing
from forge.server.following import Follower


def test_the_end_of_a_stated_length_waits_until_the_file_is_confirmed(tmp_path):
    content, received, is_confirmed = bytes(range(256)) * 1000, bytearray(), False
    (tmp_path / "file").write_bytes(content)

    def send(data):
        received.extend(data[:10_000])
        return min(len(data), 10_000)

    with Growing(io.FileIO(tmp_path / "file"), 0, lambda: is_confirmed) as file:
        follower = Follower(file, len(content), on_end=print)
        while not follower.has_caught_up:
            follower.send_some(send)
        assert received == content[: -64 * 1024]
        is_confirmed = True
        while not follower.is_done:
            follower.send_some(send)
    assert received == content
