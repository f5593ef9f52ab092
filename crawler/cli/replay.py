"""Run a site spider's extract() over the stored pages, without the network."""

import argparse
import os

from crawler.cli.arguments import Parser
from crawler.cli.scrapy_flags import COMMON_FLAGS, add_flags, store_words
from crawler.config.hints import BY_OPIC


def configure(parser: Parser) -> None:
    parser.add_argument("spider", metavar="SPIDER", help="a spider's name, or a .py file")
    add_flags(parser, COMMON_FLAGS)


def run(args: argparse.Namespace) -> None:
    flags = [f"{name}={value}" for (name, *_), _, _ in COMMON_FLAGS for value in vars(args)[name]]
    words = ["scrapy", "replay", args.spider, *flags, *store_words(args), "-s", f"{BY_OPIC}=1"]

    from scrapy.cmdline import execute
    from scrapy.utils.project import get_project_settings

    settings = get_project_settings()
    if not os.environ.get("SCRAPY_SETTINGS_MODULE"):  # which Scrapy sets when it finds a project
        settings.setmodule("crawler.settings", "project")
    settings.set("COMMANDS_MODULE", "crawler.commands", "cmdline")
    settings.set("LOG_LEVEL", "WARNING", "command")
    execute(words, settings)
