"""Lets git search for a text in either case, although it runs without a locale."""


def in_any_case(text: str) -> str:
    """An extended regular expression. Git's option to ignore case must cover the ASCII letters."""
    return "".join(map(_letter, text))


def _letter(letter: str) -> str:
    if letter.isascii():
        return f"\\{letter}" if letter in ".[{()\\*+?^$|" else letter
    cases = {each for each in (letter, letter.lower(), letter.upper()) if len(each) == 1}
    return f"({'|'.join(sorted(cases))})"
