"""The commands that fetch without a crawl. Their store is temporary."""

import argparse
import gc
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from crawler.cli.arguments import Parser, count, seconds
from crawler.cli.scrapy_flags import SETTING_FLAG, add_flags, pairs
from crawler.cli.terminal import note, say_json, write_body
from crawler.errors import UsageError
from crawler.web.seeds.lines import complaint, read_seed

if TYPE_CHECKING:
    from crawler.api.copies import Copy
    from crawler.api.fetcher import Fetcher
    from crawler.api.gateway import Gateway

T = TypeVar("T")

_GET_SECONDS = 120.0
_JSON_FIELDS = (
    *("title", "description", "language", "author", "published", "modified"),
    *("markdown", "text", "links", "images", "headings", "data", "product"),
)


def _configure(parser: Parser) -> None:
    parser.add_url()
    parser.add_argument("--render", choices=("never", "auto", "always"), help="render the page in Chromium")
    parser.add_argument("--config", metavar="FILE", help="a crawl file, for its credentials and settings")
    add_flags(parser, [SETTING_FLAG])


def _run(
    args: argparse.Namespace,
    work: Callable[["Gateway", list[str]], Awaitable[T]],
    arguments: Mapping[str, Any],
    defaults: Mapping[str, Any],
    analyser: str | None = None,
) -> T:
    """Call `work` with a gateway and the URLs that the argument may mean."""
    gc.disable()  # importing makes no garbage
    from crawler.analysis.pool import Pool

    if not (seed := read_seed(args.url.strip())):
        raise UsageError(complaint(args.url))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the store is removed
    with TemporaryDirectory(prefix="opic-") as directory, closing(Pool(1, analyser or "")) as pool:
        if analyser:
            pool.warm_up()
        from crawler.api.gateway import Gateway

        async def with_gateway(fetcher: "Fetcher") -> T:
            gateway = Gateway(Path(directory), fetcher, pool, shares_private=True)
            try:
                return await work(gateway, seed.urls)
            finally:
                await gateway.close()

        given = {"seeds": args.url.strip(), "store": directory, "render": args.render, "config": args.config}
        arguments = {name: value for name, value in {**given, **arguments}.items() if value is not None}
        # A few pages are no evidence of a wall.
        settings = {"OPIC_DETECT_WALLS": False, **defaults, **pairs(args, "-s")}
        result: T = resolve_name("crawler.api_inline:with_fetcher")(arguments, settings, with_gateway)
        return result


class Get:
    """Fetch one page or document, and print it as Markdown. No file is left."""

    def configure(self, parser: Parser) -> None:
        _configure(parser)
        parser.add_argument("--text", action="store_true", help="print the main text instead")
        parser.add_argument("--body", action="store_true", help="write the body instead, byte for byte")
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        if args.text + args.body + args.json > 1:
            raise UsageError("give only one of --text, --body and --json")

        async def get(gateway: "Gateway", urls: list[str]) -> tuple["Copy", dict[str, Any]]:
            copy = (await gateway.get(urls, 0, _GET_SECONDS)).copy
            return copy, {} if args.body else await gateway.text_of(copy)

        analyser = f"crawler.analysis.page:{'analyse_page' if args.json else 'analyse_without_language'}"
        # One page needs no delay after robots.txt, unless that asks for one.
        copy, found = _run(args, get, {"types": "*"}, {"DOWNLOAD_DELAY": 0}, None if args.body else analyser)
        if args.body:
            return write_body(copy.body, copy.content_type)
        if args.json:
            head = {"url": copy.url, "status": copy.record.status, "content_type": copy.content_type}
            return say_json(head | {name: found[name] for name in _JSON_FIELDS})
        if not (text := found["text" if args.text else "markdown"]) and not args.render:
            note("The page has no text; if scripts build it, try --render auto")
        return write_body(f"{text}\n".encode(errors="replace"), "text/plain; charset=utf-8")


class Map:
    """Print a site's URLs, from its sitemaps and the links of a few of its best pages. No file is left."""

    def configure(self, parser: Parser) -> None:
        _configure(parser)
        parser.add_argument(
            "--pages", type=count, default=5, metavar="N", help="how many pages to read (default: 5)"
        )
        parser.add_argument(
            "--max-time",
            type=seconds,
            default=15.0,
            metavar="TIME",
            help="stop after this long (default: 15s)",
        )

    def run(self, args: argparse.Namespace) -> None:
        from crawler.api.mapping import map_site

        found = _run(args, partial(map_site, pages=args.pages, seconds=args.max_time or 0.001), {}, {})
        write_body("".join(f"{url}\n" for url in found.urls).encode(), "text/plain; charset=utf-8")
        note(found.sources)
