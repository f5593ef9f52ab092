"""Run a site spider's extract() over the stored pages, without the network."""

import argparse
import os

from crawler.cli.arguments import Parser
from crawler.cli.scrapy_flags import Flags, add_flags, store_words

_FLAGS: Flags = [
    (("-o", "--output"), "FILE", "append the items to FILE"),
    (("-O", "--overwrite-output"), "FILE", "the same, replacing FILE"),
    (("-a",), "NAME=VALUE", "a spider argument"),
    (("-s", "--set"), "NAME=VALUE", "a setting"),
    (("-L", "--loglevel"), "LEVEL", "the log level, such as DEBUG"),
]


def configure(parser: Parser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a spider's name, or a .py file")
    add_flags(parser, _FLAGS)


def run(args: argparse.Namespace) -> None:
    flags = [f"{name}={value}" for (name, *_), _, _ in _FLAGS for value in vars(args)[name]]
    words = ["scrapy", "replay", args.spider, *flags, *store_words(args)]

    from scrapy.cmdline import execute
    from scrapy.utils.project import get_project_settings

    settings = get_project_settings()
    if not os.environ.get("SCRAPY_SETTINGS_MODULE"):  # which Scrapy sets when it finds a project
        settings.setmodule("crawler.settings", "project")
    settings.set("COMMANDS_MODULE", "crawler.commands", "cmdline")
    settings.set("LOG_LEVEL", "WARNING", "command")
    execute(words, settings)
