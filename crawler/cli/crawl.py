"""Start a crawl, or resume the one in the store. The same as `scrapy crawl opic`, from any directory."""

import argparse
import gc
import os
import signal
from importlib import import_module
from pathlib import Path

from crawler.cli.argument_flags import add_argument_flags, fold_argument_flags
from crawler.cli.arguments import Parser, count
from crawler.cli.scrapy_flags import COMMON_FLAGS, Flags, add_flags, pairs, store_words
from crawler.cli.terminal import note
from crawler.config.crawl_file import read_crawl_file
from crawler.config.values import MOST_WORKERS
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
    parser.add_argument("seeds", nargs="*", metavar="SEEDS", help="a file of URLs, or URLs; none to resume")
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


def scrapy_words(args: argparse.Namespace) -> list[str]:
    given = vars(args)
    words = ["scrapy", "crawl", "opic"]
    if args.seeds:
        if "seeds" in pairs(args, "-a"):
            raise UsageError("the seeds are given twice: as words and with -a seeds=")
        if len(args.seeds) > 1 and (file := next(filter(os.path.isfile, args.seeds), None)):
            raise UsageError(f"give one file of seeds, or URLs: {file} is a file, and there are other seeds")
        words += ["-a", f"seeds={' '.join(args.seeds)}"]
    words += store_words(args)
    for (name, *_), _, _ in _FLAGS:
        words += [word for value in given[name] for word in (name, value)]
    return words + [name for name in _SWITCHES if given[name]]
