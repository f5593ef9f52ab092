"""The `opic` command."""

from crawler.cli.dispatch import main

__all__ = ["main"]
