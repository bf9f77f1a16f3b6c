"""The error for bad input, and helpers that word its messages."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """The data or the options cannot be tested as given. The message names the cause and the way out."""


def listing(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listing(choices, 12)}."


def quoted(value: object, most: int = 40) -> str:
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 3] + "...")
