"""Print the script that completes commands and flags. Put `eval "$(opic completion bash)"` in ~/.bashrc,
the same with zsh in ~/.zshrc, or `opic completion fish | source` in config.fish."""

import argparse

from argcomplete.shell_integration import shellcode

from crawler.cli.arguments import Parser
from crawler.cli.terminal import say_escaped


def configure(parser: Parser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace) -> None:
    say_escaped(shellcode(["opic"], shell=args.shell).split("\n"))
