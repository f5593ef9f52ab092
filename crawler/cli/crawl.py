"""Start a crawl, or resume the one in the store. The same as `scrapy crawl opic`, from any directory."""

import argparse
import gc
import os

from crawler.cli.arguments import Parser
from crawler.errors import UsageError

# The flags of `scrapy crawl`, which are handed on as they are.
_FLAGS = [
    (("-a",), "NAME=VALUE", "a spider argument, such as max_pages=1000 or scope=domain"),
    (("-s", "--set"), "NAME=VALUE", "a setting, such as DOWNLOAD_DELAY=2"),
    (("-o", "--output"), "FILE", "append each page's row to FILE during the crawl"),
    (("-O", "--overwrite-output"), "FILE", "the same, replacing FILE"),
    (("-L", "--loglevel"), "LEVEL", "the log level, such as DEBUG"),
    (("--logfile",), "FILE", "log to FILE"),
    (("--pidfile",), "FILE", "write the process id to FILE"),
    (("--profile",), "FILE", "write cProfile's statistics to FILE"),
]
_SWITCHES = {"--nolog": "log nothing", "--pdb": "start the debugger on a failure"}


def configure(parser: Parser) -> None:
    parser.add_argument("seeds", nargs="*", metavar="SEEDS", help="a file of URLs, or URLs; none to resume")
    for names, metavar, text in _FLAGS:
        parser.add_argument(*names, dest=names[0], action="append", default=[], metavar=metavar, help=text)
    for name, text in _SWITCHES.items():
        parser.add_argument(name, dest=name, action="store_true", help=text)


def run(args: argparse.Namespace) -> None:
    words = scrapy_words(args)
    os.environ["SCRAPY_SETTINGS_MODULE"] = "crawler.settings"
    gc.disable()  # importing makes no garbage, and `crawler.settings` is read too late to say so
    from scrapy.cmdline import execute

    gc.freeze()
    gc.enable()
    execute(words)


def scrapy_words(args: argparse.Namespace) -> list[str]:
    given = vars(args)
    arguments, settings = _pairs("-a", given["-a"]), _pairs("-s", given["-s"])
    words = ["scrapy", "crawl", "opic"]
    if args.seeds:
        if "seeds" in arguments:
            raise UsageError("the seeds are given twice: as words and with -a seeds=")
        if len(args.seeds) > 1 and (file := next(filter(os.path.isfile, args.seeds), None)):
            raise UsageError(f"give one file of seeds, or URLs: {file} is a file, and there are other seeds")
        words += ["-a", f"seeds={' '.join(args.seeds)}"]
    if args.named_store and arguments.get("store", args.named_store) != args.named_store:
        raise UsageError("--store and -a store= name different directories")
    named_for_scrapy = "store" in arguments or settings.keys() & {"OPIC_STORE", "JOBDIR"}
    if args.named_store or (os.environ.get("OPIC_STORE") and not named_for_scrapy):
        words += ["-a", f"store={args.store}"]
    for (name, *_), _, _ in _FLAGS:
        words += [word for value in given[name] for word in (name, value)]
    return words + [name for name in _SWITCHES if given[name]]


def _pairs(flag: str, values: list[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise UsageError(f"{flag} takes NAME=VALUE, not {value!r}")
    return dict(value.split("=", 1) for value in values)
