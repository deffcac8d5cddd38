import functools

from hypothesis import given
from hypothesis import strategies as st
from jinja2 import Environment, nodes, pass_context

from forge.base.resources import resource_dir
from forge.base.text import printable, to_bytes
from forge.web.display.quick_jinja import use_short_cuts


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


@pass_context
def _greeting(context, ending=""):
    return context["name"] + ending


class _Thing:
    def __html__(self):
        return "<i>thing</i>"

    def plain(self, text):
        return text

    @pass_context
    def knowing(self, context):
        return context["name"]


_EVERY_KIND = """
{% macro wrap(text) %}<b title="{{ text }}">{{ caller() if caller }}</b>{% endmacro %}
{% block body %}{% for each in (name, name|safe, name|e, 1, none, [name], thing) %}
{% set kept %}{{ each }}{% endset %}
{{ each }} {{ kept }} {{ kept ~ name }} {{ wrap(each) }} {{ thing.plain(text=each) }}
{% call wrap(name) %}{{ each }}{% endcall %} {{ greeting(ending=name) }} {{ thing.knowing() }}
{{ name.upper() }} {{ dict(a=each) }} {{ "{}".format(each) }} {{ loop.cycle(name, kept) }}
{% endfor %}{% endblock %}
"""


@given(st.text("<>&\"'; #a中\n") | st.text())
def test_the_short_cuts_give_what_jinja_gives(name):
    context = {"name": name, "thing": _Thing(), "greeting": _greeting}
    ours, jinjas = (each.render(context) for each in _both())
    assert ours == jinjas


@functools.cache
def _both():
    quick, ordinary = Environment(autoescape=True), Environment(autoescape=True)
    use_short_cuts(quick)
    return quick.from_string(_EVERY_KIND), ordinary.from_string(_EVERY_KIND)


@given(st.text(st.sampled_from("a \n\t\r\x00\x1b\x7f\x85é中\u202e\u2066\uffff\udc80\udcc2")))
def test_a_page_keeps_its_text_and_loses_its_controls_and_bad_bytes(text):
    decoded = to_bytes(text).decode("utf-8", "replace")
    is_kept = "a \n\té中".__contains__
    assert printable(text) == "".join(each if is_kept(each) else "\ufffd" for each in decoded)
