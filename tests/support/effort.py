"""The one switch between the quick and the long form of every test: TEST_LONG=1."""

import os
import secrets

LONG = os.environ.get("TEST_LONG") == "1"

if LONG:
    # Through the environment, so that all of pytest's worker processes share one seed.
    os.environ.setdefault("TEST_SEED", str(secrets.randbelow(10**9)))


def scaled(short, long):
    return long if LONG else short


def seed(usual):
    """A quick run always does the same. A long run has a fresh seed, which it prints at its end."""
    return int(os.environ["TEST_SEED"]) + usual if LONG else usual
