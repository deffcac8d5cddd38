"""Does once what every `forge` process would do for itself. `forked.py` forks from the result.

Only that parent process imports this module.
"""

import gc
import importlib

from flask import Flask
from jinja2 import BytecodeCache
from werkzeug.routing import Rule

from forge.archives import exact, selftest
from forge.cli.main import forge
from forge.web.app import create_app
from tests.support.self_test import remember_the_self_test

_IMPORTED_LATE = (
    "alembic.command",
    "forge.db.postgresql",
    "forge.jobs.queue.service",
    "forge.mirror.pulls.importing",
    "pygit2",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
)


class _CompiledTemplates(BytecodeCache):
    def __init__(self):
        self._compiled = {}

    def load_bytecode(self, bucket):
        bucket.bytecode_from_string(self._compiled.get(bucket.key, b""))

    def dump_bytecode(self, bucket):
        self._compiled[bucket.key] = bucket.bytecode_to_string()


class _RuleThatBuildsLate(Rule):
    """Werkzeug compiles functions for `url_for` with every rule. That is most of a start's time."""

    def _compile_builder(self, *options):
        compile_builder = super()._compile_builder
        return lambda rule, **values: compile_builder(*options)(rule, **values)


def _compile_templates():
    Flask.jinja_options = {"bytecode_cache": _CompiledTemplates()}
    environment = create_app(None).jinja_env
    for name in environment.list_templates():
        environment.get_template(name)


for _module in _IMPORTED_LATE:
    importlib.import_module(_module)
dict(forge.commands)  # imports each command
Flask.url_rule_class = _RuleThatBuildsLate
_compile_templates()
remember_the_self_test()
selftest.examine_host()
exact.has_gnu_gzip.cache_clear()  # a child may have another PATH
gc.freeze()  # or each child's first collection would copy all of this memory
