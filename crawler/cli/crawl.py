"""Start a crawl, or resume the one in the store. The same as `scrapy crawl opic`, from any directory."""

import argparse
import gc
import os
import shlex
import signal
from importlib import import_module
from pathlib import Path

from crawler.cli.argument_flags import add_argument_flags, fold_argument_flags
from crawler.cli.arguments import Parser, count
from crawler.cli.scrapy_flags import COMMON_FLAGS, Flags, add_flags, pairs, store_words
from crawler.cli.terminal import note
from crawler.config.crawl_file import read_crawl_file
from crawler.config.hints import BY_OPIC
from crawler.config.values import MOST_WORKERS, delay
from crawler.errors import UsageError
from crawler.store.store import Store

# The flags of `scrapy crawl`, which are handed on as they are.
_FLAGS: Flags = [
    *COMMON_FLAGS,
    (("--logfile",), "FILE", "log to FILE"),
    (("--pidfile",), "FILE", "write the process id to FILE"),
    (("--profile",), "FILE", "write cProfile's statistics to FILE"),
]
_SWITCHES = {"--nolog": "log nothing", "--pdb": "start the debugger on a failure"}


def configure(parser: Parser) -> None:
    parser.add_argument(
        "seeds",
        nargs="*",
        metavar="SEEDS",
        help="a file of URLs, or URLs; none to resume. A site spider's .py file may come first",
    )
    parser.add_argument(
        "--delay",
        metavar="SECONDS",
        help="between requests to one site (default: 1, which is one page a second)",
    )
    parser.add_argument("--workers", type=count, metavar="N", help="download and parse in N processes")
    parser.add_argument(
        "--markdown", metavar="DIR", help="at the end, export the pages to DIR as Markdown files"
    )
    add_flags(parser, _FLAGS)
    for name, text in _SWITCHES.items():
        parser.add_argument(name, dest=name, action="store_true", help=text)
    add_argument_flags(parser)


def run(args: argparse.Namespace) -> int | None:
    fold_argument_flags(args)
    _fold_delay(args)
    _check_feeds(args)
    _consult_crawl_file(args)
    words = scrapy_words(args)
    if args.markdown is not None:
        _check_markdown(args)
    if args.workers is None:
        status = _run_scrapy(words)
    elif not 1 <= args.workers <= MOST_WORKERS:
        raise UsageError(f"--workers takes a number from 1 to {MOST_WORKERS}")
    else:
        status = _run_scrapy([*words, "-s", f"OPIC_WORKERS={args.workers}"])
    return status if args.markdown is None else _export_markdown(args, status)


def _fold_delay(args: argparse.Namespace) -> None:
    if args.delay is None:
        return
    try:
        seconds = delay(args.delay)
    except ValueError:
        raise UsageError(f"--delay takes seconds, or a time such as 2m, not {args.delay!r}") from None
    if "DOWNLOAD_DELAY" in pairs(args, "-s"):
        raise UsageError("the delay is given twice: with --delay and with -s DOWNLOAD_DELAY=")
    vars(args)["-s"] = [*vars(args)["-s"], f"DOWNLOAD_DELAY={seconds}"]


def _check_feeds(args: argparse.Namespace) -> None:
    """Say what to use for a format that only an export writes."""
    if "FEED_EXPORTERS" in pairs(args, "-s") or "config" in pairs(args, "-a"):
        return  # which may add that format
    for name in (*vars(args)["-o"], *vars(args)["-O"]):
        if name.lower().endswith((".md", ".markdown", ":md", ":markdown", "/")):
            raise UsageError("Markdown is written as a file for each page: use --markdown DIR in place of -o")
        if name.lower().endswith((".parquet", ".warc", ".warc.gz")):
            raise UsageError(f"crawl without -o, and then run `opic export -o {shlex.quote(name)}`")


def _consult_crawl_file(args: argparse.Namespace) -> None:
    """Take from it what must be known before Scrapy starts. Its store outranks only $OPIC_STORE."""
    arguments, settings = pairs(args, "-a"), pairs(args, "-s")
    if not (name := arguments.get("config", settings.get("OPIC_CONFIG"))):
        return
    file = read_crawl_file(name)
    if file.store and not (
        args.named_store or "store" in arguments or settings.keys() & {"OPIC_STORE", "JOBDIR"}
    ):
        args.named_store, args.store = file.store, Path(file.store)
    if "swarm" in file.arguments and "swarm" not in arguments and "OPIC_SWARM" not in settings:
        vars(args)["-a"].append(f"swarm={file.arguments['swarm']}")


def _run_scrapy(words: list[str]) -> int:
    os.environ["SCRAPY_SETTINGS_MODULE"] = "crawler.settings"
    gc.disable()  # importing makes no garbage, and `crawler.settings` is read too late to say so
    for module in ("settings", "addon", "download.handler"):
        import_module(f"crawler.{module}")
    from scrapy.cmdline import execute

    gc.freeze()
    gc.enable()
    try:
        execute(words)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            return ending.code
        raise
    finally:
        gc.freeze()  # Python would walk everything several times as it exits
    return 0


def _joins_swarm(args: argparse.Namespace) -> bool:
    return bool(pairs(args, "-a").get("swarm") or pairs(args, "-s").get("OPIC_SWARM"))


def _check_markdown(args: argparse.Namespace) -> None:
    from crawler.export import markdown_folder

    markdown_folder.check(args.markdown)
    if os.path.realpath(args.markdown) == os.path.realpath(_store(args)):
        raise UsageError(f"{args.markdown} is the store; choose another directory for the Markdown")
    if args.workers is None and _joins_swarm(args):
        raise UsageError(
            "a worker holds only some pages, so use `opic export` after `opic merge`, not --markdown"
        )


def _export_markdown(args: argparse.Namespace, status: int) -> int:
    from crawler.cli.dispatch import main

    if not status:
        with Store(_store(args)) as store:
            ending = store.catalog.get("run", {}).get("finish_reason")
        if ending != "shutdown":
            # Scrapy's handlers would pass Ctrl-C to a reactor that has stopped.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            return main(
                ["export", "--format=markdown", f"--output={args.markdown}", f"--store={_store(args)}"]
            )
    note(f"The crawl failed or was stopped, so {args.markdown} is left as it was")
    return status


def _store(args: argparse.Namespace) -> Path:
    arguments, settings = pairs(args, "-a"), pairs(args, "-s")
    named = arguments.get("store") or settings.get("OPIC_STORE") or settings.get("JOBDIR")
    return Path(named).expanduser() if named and not args.named_store else Path(args.store)


def _is_spider_file(word: str) -> bool:
    """A seed can end in .py too, as in `example.com.py` or `example.com/run.py`."""
    has_host = "://" in word or "." in word.removesuffix(".py").partition("/")[0].strip(".")
    return word.endswith(".py") and (os.path.isfile(word) or not has_host)


def scrapy_words(args: argparse.Namespace) -> list[str]:
    given = vars(args)
    has_spider = args.seeds and _is_spider_file(args.seeds[0])
    spider, *seeds = args.seeds if has_spider else ["opic", *args.seeds]
    words = ["scrapy", "crawl", spider, "-s", f"{BY_OPIC}=1"]
    if seeds:
        if "seeds" in pairs(args, "-a"):
            raise UsageError("the seeds are given twice: as words and with --seeds")
        if len(seeds) > 1 and (file := next(filter(os.path.isfile, seeds), None)):
            raise UsageError(f"give one file of seeds, or URLs: {file} is a file, and there are other seeds")
        words += ["-a", f"seeds={' '.join(seeds)}"]
    words += store_words(args)
    for (name, *_), _, _ in _FLAGS:
        words += [word for value in given[name] for word in (name, value)]
    return words + [name for name in _SWITCHES if given[name]]
