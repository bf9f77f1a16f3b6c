"""Numbers as a person would write them."""

import math
from collections.abc import Sequence
from typing import Any


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "[" + ", ".join(number(item, digits) for item in value) + "]"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def spelt(values: Sequence[float], shares: bool = False) -> list[str]:
    """With enough digits to tell the least from the greatest of the values, and no more."""
    if shares:
        return [f"{value:.{1 if value >= 0.001 or not value else 3}%}".replace(".0%", "%") for value in values]
    size, spread = max(map(abs, values)), max(values) - min(values)
    digits = int(min(max(math.log10(size / spread) + 2, 3), 12)) if spread else 4
    return [
        f"{v:,.0f}" if 100 <= abs(v) < 1e15 and (spread > 20 or v == round(v)) else f"{v:.{digits}g}" for v in values
    ]
