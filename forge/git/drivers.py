"""The settings that make git head each hunk with the line that GitHub would choose."""

from pathlib import Path

# Git's rules for Java and C# have changed since 2.34, so those of 2.45 and later are spelled out.
# Each is a list of POSIX patterns. The first to match a line decides, and "!" rejects the line.
_GAP = "[ \t]+"
_MAYBE_GAP = "[ \t]*"
_PARAMETERS = rf"{_MAYBE_GAP}\([^;]*"


def _any_of(words: str) -> str:
    return f"({'|'.join(words.split())})"


def _heading(pattern: str) -> str:
    """A whole line, of which all but the indentation is shown."""
    return f"^{_MAYBE_GAP}({pattern})$"


def _java() -> list[str]:
    statement = _any_of("catch do for if instanceof new return switch throw while")
    type_name = "[A-Za-z_<>&][][A-Za-z0-9_<>&?.,]*"
    return [
        f"!^{_MAYBE_GAP}{statement}",
        _heading(f"([a-z-]+{_GAP})*{_any_of('class enum interface record')}{_GAP}.*"),
        _heading(f"({type_name}{_GAP})+[A-Za-z_][A-Za-z0-9_]*{_PARAMETERS}"),
    ]


def _csharp() -> list[str]:
    statement = _any_of(
        "case catch default do else fixed for foreach if lock new return switch throw using while"
    )
    modifier = _any_of(
        "abstract internal new partial private protected public sealed static unsafe"
    )
    word = "([][[:alnum:]_.@](<[][[:alnum:]_@,<> \t]+>)?)+"
    words = f"{word}({_GAP}{word})+"
    return [
        f"!(^|{_GAP}){statement}([ \t(]+|$)",
        _heading(f"{words}{_PARAMETERS}"),  # a method
        _heading(f"{words}[^=:;,()]*"),  # a property
        _heading(f"({modifier}{_GAP})*{_any_of('class enum interface record struct')}{_GAP}.*"),
        _heading(f"namespace{_GAP}.*"),
    ]


GITHUB_DRIVERS = (
    ("core.attributesFile", str(Path(__file__).with_name("github.attributes"))),
    ("diff.java.xfuncname", "\n".join(_java())),
    ("diff.csharp.xfuncname", "\n".join(_csharp())),
)
