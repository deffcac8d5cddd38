"""Short cuts for the two things that templates do most: printing a value, and calling.

Both give what Jinja's own way gives, and leave any unusual value to it. They save a seventh of a
branches page's time. If Jinja's compiled code changed so that they went unused, it would still
escape by itself.
"""

from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from jinja2 import Environment, nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context, Macro
from markupsafe import Markup, escape


def use_short_cuts(environment: Environment) -> None:
    environment.code_generator_class = _CodeGenerator
    environment.context_class = _Context


def escape_for_output(value: object) -> str:
    """Makes no `Markup`, which costs more than escaping and is lost when the output is joined."""
    if type(value) is str:
        text = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return text.replace("'", "&#39;").replace('"', "&#34;")
    if type(value) is Markup:
        return value
    return str(value) if type(value) is int else escape(value)


class _CodeGenerator(CodeGenerator):
    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        super().visit_Template(node, frame)
        # A compiled template passes each `{{ value }}` to its global `escape`.
        self.writeline(f"from {__name__} import escape_for_output as escape")


class _Context(Context):
    def call(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        """Jinja is slow to find out whether a function wants the context. Few do."""
        kind = type(function)
        if kind is not Macro and kind is not BuiltinFunctionType:
            plain = function.__func__ if kind is MethodType else function
            if type(plain) not in (FunctionType, partial) or hasattr(plain, "jinja_pass_arg"):
                return super().call(function, *arguments, **named)
        if named:  # Jinja adds these two for a function that wants the context
            named.pop("_block_vars", None)
            named.pop("_loop_vars", None)
        return function(*arguments, **named)
