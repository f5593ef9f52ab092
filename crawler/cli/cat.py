"""Write a page's body to standard output, byte for byte. A redirect is followed."""

import argparse
import re
import sys

from crawler.cli.arguments import Parser
from crawler.cli.lookup import known_page, opened
from crawler.cli.terminal import say
from crawler.errors import OpicError
from crawler.export.destination import destination
from crawler.export.rows import page_at
from crawler.store.records import STATE_NAMES, State
from crawler.web.decoding import decode
from crawler.web.headers import header_value


def configure(parser: Parser) -> None:
    parser.add_url()


def run(args: argparse.Namespace) -> None:
    with opened(args.store) as store:
        url, page = known_page(store, args.url)
        passed = set()
        while page.state == State.REDIRECTED and page.points_to and page.id not in passed:
            passed.add(page.id)
            page = page_at(store, page.points_to)
        page, head, body = store.read_content(page)
        if body is None:
            subject = f"{url} redirects to {store.index.url(page)}, which" if passed else url
            cause = f" ({store.labels[page.reason]})" if page.reason else ""
            raise OpicError(f"{subject} has no body: its state is {STATE_NAMES[page.state]}{cause}")
    if sys.stdout.isatty():  # a page's bytes could steer the terminal
        text = decode(body, header_value(head, "content-type"))
        say(re.split(r"\r?\n", text.expandtabs().removesuffix("\n")))
        return
    with destination("-") as file:
        file.write(body)
