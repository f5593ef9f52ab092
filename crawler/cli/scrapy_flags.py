"""The flags that `opic crawl` and `opic replay` pass on to Scrapy."""

import argparse
import os

from crawler.cli.arguments import Parser
from crawler.errors import UsageError

Flags = list[tuple[tuple[str, ...], str, str]]  # names, metavar, help


SETTING_FLAG = (("-s", "--set"), "NAME=VALUE", "a setting, such as DOWNLOAD_DELAY=2")
COMMON_FLAGS: Flags = [
    (("-a",), "NAME=VALUE", "a spider argument, such as max_pages=1000 or scope=domain"),
    SETTING_FLAG,
    (("-o", "--output"), "FILE", "append the items, by default each page's row, to FILE"),
    (("-O", "--overwrite-output"), "FILE", "the same, replacing FILE"),
    (("-L", "--loglevel"), "LEVEL", "the log level, such as DEBUG"),
]


def add_flags(parser: Parser, flags: Flags) -> None:
    for names, metavar, text in flags:
        parser.add_argument(*names, dest=names[0], action="append", default=[], metavar=metavar, help=text)


def pairs(args: argparse.Namespace, flag: str) -> dict[str, str]:
    """The NAME=VALUE words given with -a or -s."""
    for value in vars(args)[flag]:
        if "=" not in value:
            raise UsageError(f"{flag} takes NAME=VALUE, not {value!r}")
    return dict(value.split("=", 1) for value in vars(args)[flag])


def store_words(args: argparse.Namespace) -> list[str]:
    """The store as a spider argument. $OPIC_STORE gives way to a store named with -a or -s."""
    arguments, settings = pairs(args, "-a"), pairs(args, "-s")
    if args.named_store and arguments.get("store", args.named_store) != args.named_store:
        raise UsageError("--store and -a store= name different directories")
    named_for_scrapy = "store" in arguments or settings.keys() & {"OPIC_STORE", "JOBDIR"}
    if args.named_store or (os.environ.get("OPIC_STORE") and not named_for_scrapy):
        return ["-a", f"store={args.store}"]
    return []
