"""What the fetches of assets and of Git LFS objects have in common."""

from enum import Enum

SMALL_BYTES = 16 * 2**20

# How long visitors go on waiting for a fetch that shows no sign of life.
SECONDS_TO_START = 10
SECONDS_TO_ANSWER = 20
SECONDS_BETWEEN_PIECES = 90
SECONDS_BETWEEN_SIGNS = 10  # how often a fetch gives a sign of life while bytes arrive

# After a failure no visitor's wish is taken for this long. It doubles with each one in a row.
FIRST_HOLD = 5
LONGEST_HOLD = 600


class Lane(Enum):
    SMALL = "small"  # wished for, and small or of unknown size
    LARGE = "large"  # wished for
    AHEAD = "ahead"  # nobody is waiting for it


def hold_after(earlier_failures: int) -> int:
    doublings = min(earlier_failures, 10)
    return min(FIRST_HOLD << doublings, LONGEST_HOLD)
