from jinja2 import Environment, nodes

from forge.base.resources import resource_dir


def test_no_macro_switches_escaping():
    """Threads share a file's macros, and the switch with them.

    While one thread has it off, another's nested macros give text that is then escaped. Two at once
    can leave it off until the server restarts. Use the filter `safe` instead.
    """
    parser = Environment(extensions=["jinja2.ext.i18n"])
    switching = [
        (file.name, macro.name)
        for file in resource_dir("templates").rglob("*.*ml")
        for macro in parser.parse(file.read_text()).find_all(nodes.Macro)
        if macro.find(nodes.ScopedEvalContextModifier)
    ]
    assert switching == []
