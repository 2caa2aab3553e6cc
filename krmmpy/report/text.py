"""Numbers and users' text in a form fit to show."""

import math


def printable(text: object) -> str:
    r"""Spell out the characters that would steer a terminal or break an SVG.

    >>> print(printable("Müller\x1b[2J"))
    Müller\x1b[2J
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def number(value: float | None, scale: float | None = None) -> str:
    """Round to four digits of `scale`, so that a column's decimals line up in any units.

    >>> number(105.7139), number(1000003.14159, scale=2.5), number(float("nan"))
    ('105.7', '1,000,003.142', '–')
    """
    if value is None or not math.isfinite(value):
        return "–"
    scale = abs(scale if scale and math.isfinite(scale) else value) or 1000.0
    decimals = 3 - math.floor(math.log10(scale))
    return f"{value:z,.{max(decimals, 0)}f}" if -9 < decimals < 9 else f"{value:.3e}"
