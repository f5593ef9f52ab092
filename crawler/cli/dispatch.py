"""Runs the command that was typed, and turns an error into one line and an exit status.

A command is a module of this package, named in COMMANDS and imported only when it runs. It has
`configure(parser)`, which adds its flags, and `run(args)`, which returns the exit status or None for 0.
Small ones that share a job are classes of that shape in one module, named in _GROUPS.
"""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from crawler import __version__
from crawler.cli.arguments import Parser
from crawler.cli.terminal import note, say
from crawler.errors import OpicError, UsageError
from crawler.formatting import did_you_mean
from crawler.stderr import tolerate_closed_stderr
from crawler.swarm.marker import WORKER_STORES

TASKS = {
    "Fetch": {
        "crawl": "start or resume a crawl",
        "get": "one page as Markdown, without a crawl",
        "map": "a site's URLs, without a crawl",
    },
    "Use the pages": {
        "search": "find the passages that answer a question",
        "export": "write out pages, chunks, records, broken links or a WARC",
        "tables": "the tables that the pages hold, with their columns",
        "changes": "new, changed and gone pages",
        "top": "the best pages",
        "rank": "compute PageRank and SiteRank",
        "analyse": "work out each page's text, keywords and kind",
        "replay": "run a site spider's extraction over stored pages",
    },
    "Look at one page": {
        "cat": "its body, or its Markdown",
        "show": "its whole record",
        "explain": "why it was or was not fetched",
        "links": "the pages that link to it, and its own links",
        "history": "its stored copies",
        "diff": "what changed in it",
    },
    "Watch and steer": {
        "console": "do all of this in a browser",
        "status": "counts, sizes and rates",
        "sites": "the sites, best first",
        "pause": "send no more requests for now",
        "resume": "let a paused crawl go on",
        "stop": "end the running crawl",
        "add": "give the crawl more seeds",
        "set": "limit the crawl; slow or block a site",
        "retry": "queue failed pages again",
        "accept": "take a held site's new state for real",
    },
    "Connect programs and machines": {
        "mcp": "MCP on standard input and output",
        "serve": "Firecrawl's HTTP API, and MCP",
        "swarm": "import, checkpoint or restore a swarm; forget a worker",
        "merge": "join workers' stores into one",
        "completion": "tab completion for bash, zsh or fish",
    },
    "Look after the store": {
        "verify": "check every checksum and invariant",
        "backup": "copy the store, even while a crawl runs",
        "delete": "remove pages or whole sites",
        "compact": "give unused space back to the disk",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}
_GROUPS = {
    "fetching": ("get", "map"),
    "serving": ("serve", "mcp"),
    "lookups": ("explain", "links"),
    "copies": ("show", "cat", "history", "diff", "changes"),
    "steering": ("pause", "resume", "stop", "add", "accept", "set"),
    "upkeep": ("verify", "backup", "compact", "delete", "retry"),
}
DEFAULT_STORE = "crawl-data"
_STORE_HELP = f"the crawl's directory (default: $OPIC_STORE, else {DEFAULT_STORE})"


def main(argv: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    tolerate_closed_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except OpicError as error:
        note(f"opic: {error}")
        return error.exit_status
    except BrokenPipeError:  # as after `| head`
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _run(words: list[str]) -> int:
    at = 0
    while at < len(words) and words[at].partition("=")[0] == "--store":
        at += 1 if "=" in words[at] else 2
    if at > len(words):
        raise UsageError("--store needs a directory")
    name = words.pop(at) if at < len(words) else "--help"
    if name == "help" and at < len(words) and words[at] in COMMANDS:
        name, words = words[at], ["--help"]
    if name in ("help", "-h", "--help"):
        say(_overview())
        return 0
    if name == "--version":
        say([f"opic {__version__}"])
        return 0
    if name not in COMMANDS:
        hint = did_you_mean(name.lstrip("-").lower(), COMMANDS) or "; `opic --help` lists the commands"
        raise UsageError(f"there is no command {name!r}{hint}")
    parser = Parser(prog=f"opic {name}", allow_abbrev=False)
    command = _configure(name, parser)
    args = parser.read(words)
    args.store = _store(args)
    if (
        name not in ("merge", "backup")
        and not hasattr(args, "swarm")
        and (args.store / WORKER_STORES).exists()
    ):
        note("Pages in an earlier release's workers' stores are left out until a crawl or `opic merge`")
    return command.run(args) or 0


def _configure(name: str, parser: Parser) -> Any:
    """Load a command, and give the parser its flags."""
    if group := next((group for group, names in _GROUPS.items() if name in names), None):
        command = getattr(import_module(f"crawler.cli.{group}"), name.title())()
    else:
        command = import_module(f"crawler.cli.{name}")
    parser.description = command.__doc__
    command.configure(parser)
    parser.add_argument("--store", metavar="DIR", dest="named_store", help=_STORE_HELP)
    return command


def _complete() -> None:
    """Answer a shell that completes a word, and exit. Only a command that has been typed is loaded."""
    import argcomplete

    parser, typed = Parser(prog="opic"), os.environ.get("COMP_LINE", "").split()
    parser.add_argument("--store", help=_STORE_HELP)
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        own = commands.add_parser(name, help=summary)
        if name in typed:
            _configure(name, own)
    argcomplete.autocomplete(parser, always_complete_options=False)


def _store(args: argparse.Namespace) -> Path:
    if args.named_store == "":
        raise UsageError("--store needs a directory")
    return Path(os.path.expanduser(args.named_store or os.environ.get("OPIC_STORE") or DEFAULT_STORE))


def _overview() -> list[str]:
    lines = [
        "usage: opic COMMAND [--store DIR] ...",
        "",
        "An importance-first web crawler. Begin with: opic crawl https://example.com/",
    ]
    for task, commands in TASKS.items():
        lines += ["", f"{task}:", *(f"  {name:<13}{summary}" for name, summary in commands.items())]
    return [
        *lines,
        "",
        f"  --store DIR  {_STORE_HELP}",
        "  --version    print the version",
        "",
        "`opic COMMAND --help` lists a command's flags.",
    ]
