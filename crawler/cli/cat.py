"""Write a page's body to standard output, byte for byte. A redirect is followed."""

import argparse
import re
import sys

from crawler.cli.arguments import Parser, moment
from crawler.cli.terminal import say
from crawler.export.destination import destination
from crawler.service import history
from crawler.service.lookup import opened
from crawler.service.pages import content
from crawler.web.decoding import decode


def configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_argument("--at", type=moment, metavar="TIME", help=f"the copy that it had at {moment.__doc__}")


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        if args.at is None:
            body, content_type = content(store, args.url)
        else:
            copy = history.copy_at(*history.copies_of(store, args.url), history.moment_in(store, args.at))
            body, content_type = copy.body, history.content_type(copy)
    if sys.stdout.isatty():  # a page's bytes could hold terminal escape codes
        text = decode(body, content_type)
        say(re.split(r"\r?\n", text.expandtabs().removesuffix("\n")))
        return
    with destination("-") as file:
        file.write(body)
