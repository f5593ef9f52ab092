"""Copy the store to a new directory, even while a crawl runs. The copy is verified, and is a store itself."""

import argparse
from pathlib import Path

from crawler.cli.arguments import Parser
from crawler.cli.terminal import progress_bar, say
from crawler.errors import UsageError
from crawler.formatting import size
from crawler.service.backup import back_up


def configure(parser: Parser) -> None:
    parser.add_argument("directory", metavar="DIR", help="a directory that is empty or does not exist yet")


def run(args: argparse.Namespace) -> None:
    if not args.directory:
        raise UsageError("name a directory for the backup")
    target = Path(args.directory).expanduser()
    with progress_bar() as progress:
        back_up(args.store, target, progress)
    copied = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    say([f"Backed up {args.store} to {target} ({size(copied)}). The copy is sound."])
