"""The argument parser, and the flags and value types that commands share."""

import argparse
import time
from typing import Any, NoReturn

from crawler.errors import UsageError
from crawler.formatting import did_you_mean
from crawler.web.times import moment_of, seconds_in

_BOOLEANS = ("true", "false", "yes", "no", "on", "off", "1", "0")


class Parser(argparse.ArgumentParser):
    dashed_words = False  # whether a word such as `-draft` is an argument, not an unknown flag

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.switches: set[str] = set()  # flags that mean true unless a word such as `false` follows

    def read(self, words: list[str]) -> argparse.Namespace:
        """Parse the arguments. Flags and positional arguments may come in any order."""
        joined: list[str] = []
        previous = ""
        for word in self._undashed(words) if self.dashed_words else words:
            if word.startswith("-:") and joined:  # Scrapy's `-o -:json`, which argparse takes for a flag
                joined[-1] += f"={word}"
            elif word.lower() in _BOOLEANS and previous in self.switches:
                joined[-1] = f"{previous}={word}"
            else:
                joined.append(f"{word}=true" if word in self.switches else word)
            previous = word
        args, unknown = self.parse_known_intermixed_args(joined)
        if unknown:
            flags = [flag for action in self._actions for flag in action.option_strings]
            hint = did_you_mean(unknown[0].partition("=")[0], flags) if unknown[0].startswith("--") else ""
            raise UsageError(f"`{self.prog}` does not take {unknown[0]!r}{hint}")
        return args

    def _undashed(self, words: list[str]) -> list[str]:
        """Put a space before each dashed word, and before all that follow `--`, to hide it from argparse."""
        end = words.index("--") if "--" in words else len(words)
        flags = {flag for action in self._actions for flag in action.option_strings}
        dashed = {word for word in words if word.startswith("-") and not word.startswith("--")}
        dashed -= {word for word in dashed if word.rstrip("0123456789") in flags}
        return [f" {word}" if word in dashed else word for word in words[:end]] + [
            f" {word}" for word in words[end + 1 :]
        ]

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON document")

    def add_swarm(self) -> None:
        self.add_argument(
            "--swarm", metavar="URL", help="a swarm's Redis URL (default: that of a worker's store)"
        )

    def add_url(self) -> None:
        self.add_argument("url", metavar="URL", help="a URL, with or without its scheme")


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count such as 10")
    return int(text)


def seconds(text: str) -> float:
    if (found := seconds_in(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30s or 2m")
    return found


def moment(text: str) -> float | str:
    """a time such as 2026-01-31 or 2026-01-31T08:00Z, an age such as 12h or 7d, or `last` for the last run"""
    if text == "last":
        return text
    if (found := moment_of(text, time.time())) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not {moment.__doc__}")
    return found
