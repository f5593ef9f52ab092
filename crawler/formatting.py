"""Sizes, counts and suggestions as they appear in messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pages_a_second(rate: float) -> str:
    return f"{rate:,g} page{'' if rate == 1 else 's'} a second"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(word, list(choices), 1)
    return f"; did you mean {nearest[0]}?" if nearest else ""


def nearest(word: str, valid: Iterable[str]) -> str:
    options = list(valid)
    close = get_close_matches(word, options, 1, 0.5)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(options)}"


def summary_rows(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """The indented rows of a run's summary. A row with no text is left out."""
    return [f"  {label:<11}{text}" for label, text in pairs if text]
