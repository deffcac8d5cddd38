"""Runs `forge serve` of any release, and notes which of its routes no request has used.

usage: python probe.py NOTES.json ARGUMENT...
Python modules move between releases, so this finds what it needs without their names.
"""

import dataclasses
import json
import sys
from pathlib import Path

import flask

from forge.cli.main import main

_used = set()


def _settings():
    modules = [module for name, module in [*sys.modules.items()] if name.startswith("forge.config")]
    fields = dataclasses.fields(next(m.Settings for m in modules if hasattr(m, "Settings")))
    return {field.name: field.metadata["default"] for field in fields if field.metadata}


def _note(app, **_):
    _used.add(repr(flask.request.url_rule))
    unused = sorted({repr(rule) for rule in app.url_map.iter_rules()} - _used)
    notes.write_text(json.dumps({"unused_routes": unused, "settings": _settings()}))


if __name__ == "__main__":
    notes = Path(sys.argv.pop(1))
    flask.request_finished.connect(_note)
    main()
