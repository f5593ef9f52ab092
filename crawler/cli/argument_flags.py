"""A flag for each spider argument, made from the model: `--max-pages 100` is `-a max_pages=100`."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.scrapy_flags import pairs
from crawler.config.options import ARGUMENTS, USAGE, Options
from crawler.errors import UsageError
from crawler.web.depth import NO_DEPTH_LIMIT

_NAMES = [name for name in ARGUMENTS if name != "store"]  # every command has --store


def add_argument_flags(parser: Parser) -> None:
    group = parser.add_argument_group("arguments", "Each is also -a NAME=VALUE, and a key of the crawl file.")
    for name in _NAMES:
        flag, default = _flag(name), getattr(Options, name)
        metavar, meaning = USAGE[name]
        text = meaning if "(default: " in meaning else f"{meaning} (default: {_shown(default)})"
        group.add_argument(flag, dest=flag, action="append", metavar=metavar, help=text.replace("%", "%%"))
        if isinstance(default, bool):
            parser.switches.add(flag)
            opposite, text = f"--no-{flag[2:]}", f"the same as {flag} false"
            group.add_argument(opposite, dest=flag, action="append_const", const="false", help=text)
    parser.set_defaults(swarm=None)  # marks a command that knows of workers


def fold_argument_flags(args: argparse.Namespace) -> None:
    """Add the flags to the words of `-a`."""
    given = pairs(args, "-a")
    for name in _NAMES:
        if values := vars(args)[_flag(name)]:
            if len({*values, given.get(name, values[0])}) > 1:
                raise UsageError(f"{_flag(name)} is given twice, with different values")
            vars(args)["-a"] = [*vars(args)["-a"], f"{name}={values[0]}"]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _shown(default: object) -> str:
    return "none" if default in (None, "", NO_DEPTH_LIMIT) else str(default).lower()
