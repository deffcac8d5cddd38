"""Runs the archives' self-test once, instead of for each server and each `forge doctor`."""

import functools
import os

from forge.archives import selftest


def remember_the_self_test():
    """A test that changes PATH may have changed git or gzip, so it still has them examined."""
    examine, usual_path = selftest.examine_host, os.environ["PATH"]
    once = functools.cache(examine)
    selftest.examine_host = lambda: once() if os.environ["PATH"] == usual_path else examine()
