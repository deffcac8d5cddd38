import pytest

from forge.base.errors import Cause, CommandError
from forge.git.remote import explain_failure
from forge.git.transport import Login, transport_for
from forge.records.addresses import split_address

HTTP = "fatal: unable to access 'http://h.example/certificate/': The requested URL returned error:"


@pytest.mark.parametrize(
    ("stderr", "cause"),
    [
        (f"{HTTP} 403", Cause.DENIED),
        (f"{HTTP} 410", Cause.MISSING),
        (f"{HTTP} 429", Cause.UNREACHABLE),
        (f"{HTTP} 502", Cause.UNREACHABLE),
        # A count of bytes is no status code.
        *(
            (
                f"error: {count} bytes of body are still expected\nfatal: early EOF",
                Cause.UNREACHABLE,
            )
            for count in (401, 404, 44833)
        ),
    ],
)
def test_gits_message_is_put_down_to_the_right_cause(stderr, cause):
    error = CommandError("git failed", stderr=stderr)
    assert (
        explain_failure(error, transport_for(split_address("http://h.example/r"), Login())).cause
        is cause
    )
