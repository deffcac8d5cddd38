"""What the fuzz tests share. `FUZZ_SCALE=50` runs fifty times as many examples."""

import os

from hypothesis import settings
from hypothesis import strategies as st

_SCALE = int(os.environ.get("FUZZ_SCALE", "1"))


def examples(count):
    return settings(max_examples=count * _SCALE)


def joined(pieces, most, least=0, between=""):
    """Text from a few telling pieces, which meet far more often than random characters would."""
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=most).map(between.join)
