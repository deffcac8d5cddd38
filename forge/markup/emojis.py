"""Replaces the names of emoji, such as `:rocket:`, as GitHub and GitLab do."""

import functools
import re

_NAME = re.compile(r"(?<![A-Za-z0-9]):[a-z0-9_+-]{1,50}:(?![A-Za-z0-9])")


def with_emoji(text: str) -> str:
    if ":" not in text:  # far quicker than the search
        return text
    return _NAME.sub(lambda name: _by_name().get(name[0], name[0]), text)


@functools.cache
def _by_name() -> dict[str, str]:
    """The library's own `emojize` searches its whole list for each name that it has not met."""
    # Imported late: its data takes memory and time to load, and most texts name no emoji.
    from emoji import EMOJI_DATA, STATUS

    whole = {
        character: data
        for character, data in EMOJI_DATA.items()
        if data["status"] <= STATUS["fully_qualified"]
    }
    official = {data["en"]: character for character, data in whole.items()}
    aliases = {name: each for each, data in whole.items() for name in data.get("alias", ())}
    return official | aliases
