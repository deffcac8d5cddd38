"""What the fuzz tests share."""

from hypothesis import settings
from hypothesis import strategies as st

from tests.support.effort import scaled


def examples(count):
    return settings(max_examples=scaled(count, 50 * count))


def joined(pieces, most, least=0, between=""):
    """Text from a few telling pieces, which meet far more often than random characters would."""
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=most).map(between.join)
