"""Reads single values as people type them. Each parser raises ValueError with the reason."""

import contextlib
import re
from decimal import Decimal

from forge.base.rates import Rate

_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {
    spelling: seconds
    for spellings, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
        ("y year years", 365 * 86400),
    )
    for spelling in spellings.split()
}
_AMOUNT = r"([0-9]{1,15}(?:\.[0-9]+)?)\s*([a-z]*)\s*"
_LONGEST_DURATION = 100 * 365 * 86400
_ON = ("true", "yes", "on", "1")
_OFF = ("false", "no", "off", "0")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, not {value!r}")
    return value.strip()


def size(value: object) -> int:
    """Bytes, from `500MB`, `2 GiB` or a plain number."""
    match = re.fullmatch(_AMOUNT, str(value).strip().lower())
    if not match or match[2] not in _SIZE_UNITS:
        raise ValueError(f"expected a size such as 500MB or 10GiB, not {value!r}")
    return int(Decimal(match[1]) * _SIZE_UNITS[match[2]])


def duration(value: object) -> int:
    """Seconds, from `90s`, `1h30m` or `2 days`. A bare number is ambiguous and is refused."""
    typed = str(value).strip().lower()
    parts = re.findall(_AMOUNT, typed) if len(typed) < 100 else []
    if not parts or re.sub(_AMOUNT, "", typed) or any(unit not in _TIME_UNITS for _, unit in parts):
        raise ValueError(f"expected a duration with its unit, such as 30m or 2h, not {value!r}")
    seconds = int(sum(Decimal(amount) * _TIME_UNITS[unit] for amount, unit in parts))
    if not 1 <= seconds <= _LONGEST_DURATION:
        raise ValueError(f"expected a duration from 1 second to 100 years, not {value!r}")
    return seconds


def duration_or_forever(value: object) -> int | None:
    return None if str(value).strip().lower() == "forever" else duration(value)


def duration_or_off(value: object) -> int | None:
    return None if str(value).strip().lower() in _OFF else duration(value)


def switch(value: object) -> bool:
    typed = str(value).strip().lower()
    if typed not in _ON + _OFF:
        raise ValueError(f"expected true or false, not {value!r}")
    return typed in _ON


def _whole_number(value: object, least: int, most: int) -> int:
    typed = str(value).strip()
    if not re.fullmatch("[0-9]{1,9}", typed) or not least <= int(typed) <= most:
        raise ValueError(f"expected a whole number from {least} to {most}, not {value!r}")
    return int(typed)


def count(value: object) -> int:
    return _whole_number(value, 1, 1000)


def count_or_zero(value: object) -> int:
    return _whole_number(value, 0, 1000)


def rate(value: object) -> Rate | None:
    """From `1000/10m` or `60 per minute`, or None from `off`."""
    typed = str(value).strip().lower()
    if typed in _OFF:
        return None
    if match := re.fullmatch(r"([1-9][0-9]{0,8})\s*(?:/|per )\s*(.+)", typed):
        period = f"1{match[2]}" if match[2][0].isalpha() else match[2]  # `minute` is `1minute`
        with contextlib.suppress(ValueError):
            return Rate(int(match[1]), duration(period))
    raise ValueError(f"expected a rate such as 1000/10m, or off, not {value!r}")


def log_format(value: object) -> str:
    typed = str(value).strip().lower()
    if typed not in (*_OFF, "", "plain", "json"):
        raise ValueError(f"expected plain, json or off, not {value!r}")
    return "off" if typed in _OFF else typed


def port(value: object) -> int:
    return _whole_number(value, 0, 65535)


def patterns(value: object) -> tuple[str, ...]:
    """Words, from a list or from one string with commas or spaces between them."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(word for item in items for word in text(item).replace(",", " ").split())
