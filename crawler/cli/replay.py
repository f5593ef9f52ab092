"""Run a site spider's extract() over the stored pages, without the network."""

import argparse
import os

from crawler.cli.arguments import Parser
from crawler.errors import UsageError

_FLAGS = [
    (("-o", "--output"), "FILE", "append the items to FILE"),
    (("-O", "--overwrite-output"), "FILE", "the same, replacing FILE"),
    (("-a",), "NAME=VALUE", "a spider argument"),
    (("-s", "--set"), "NAME=VALUE", "a setting"),
    (("-L", "--loglevel"), "LEVEL", "the log level, such as DEBUG"),
]


def configure(parser: Parser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a spider's name, or a .py file")
    for names, metavar, text in _FLAGS:
        parser.add_argument(*names, dest=names[0], action="append", default=[], metavar=metavar, help=text)


def run(args: argparse.Namespace) -> None:
    given = vars(args)
    for flag in ("-a", "-s"):
        for value in given[flag]:
            if "=" not in value:
                raise UsageError(f"{flag} takes NAME=VALUE, not {value!r}")
    words = ["scrapy", "replay", args.spider]
    for (name, *_), _, _ in _FLAGS:
        words += [f"{name}={value}" for value in given[name]]
    named = [value for value in given["-a"] if value.startswith("store=")]
    if args.named_store and named and named[-1] != f"store={args.named_store}":
        raise UsageError("--store and -a store= name different directories")
    named += [value for value in given["-s"] if value.startswith(("OPIC_STORE=", "JOBDIR="))]
    if args.named_store or (os.environ.get("OPIC_STORE") and not named):
        words += ["-a", f"store={args.store}"]

    from scrapy.cmdline import execute
    from scrapy.utils.project import get_project_settings

    settings = get_project_settings()
    if not os.environ.get("SCRAPY_SETTINGS_MODULE"):  # which Scrapy sets when it finds a project
        settings.setmodule("crawler.settings", "project")
    settings.set("COMMANDS_MODULE", "crawler.commands", "cmdline")
    settings.set("LOG_LEVEL", "WARNING", "command")
    execute(words, settings)
