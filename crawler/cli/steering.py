"""The commands that steer a crawl, whether it runs or not."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, say, say_json
from crawler.errors import UsageError
from crawler.formatting import pages_a_second, size
from crawler.frontier.steering import Steering
from crawler.service import controls
from crawler.service.backend import Target
from crawler.service.status import steering_row


class _Command:
    def configure(self, parser: Parser) -> None:
        parser.add_swarm()


class Pause(_Command):
    """Send no more requests until `opic resume`, even after a restart."""

    def run(self, args: argparse.Namespace) -> None:
        say([controls.pause(_target(args))])


class Resume(_Command):
    """Let a paused crawl go on."""

    def run(self, args: argparse.Namespace) -> None:
        say([controls.resume(_target(args))])


class Stop(_Command):
    """End the running crawl, as one Ctrl-C does. The next crawl goes on from there."""

    def run(self, args: argparse.Namespace) -> None:
        say([controls.stop(_target(args))])


class Add(_Command):
    """Give more seeds to the running crawl, or to the next one. They widen its scope, and one that has
    failed is tried again."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument("urls", nargs="+", metavar="URL", help="a URL, with or without its scheme")
        parser.add_argument("--remove", action="store_true", help="take back seeds that still wait")
        parser.add_swarm()

    def run(self, args: argparse.Namespace) -> None:
        say([(controls.withdraw if args.remove else controls.add)(_target(args), args.urls)])


class Accept(_Command):
    """Take a held site's new state for real: the next refresh stores what it had taken for a wall."""

    def configure(self, parser: Parser) -> None:
        parser.add_swarm()
        parser.add_argument("site", help="its name, such as example.org, or any of its URLs")

    def run(self, args: argparse.Namespace) -> None:
        say([controls.accept(_target(args), args.site)])


class Set(_Command):
    """Limit the running crawl and later ones: rate (pages a second), bandwidth and concurrency, or with
    --site, delay, blocked, and family=PATTERN with fetch=always or never. The value `none` clears one.
    With no values, show what is set."""

    def configure(self, parser: Parser) -> None:
        parser.add_argument("values", nargs="*", metavar="NAME=VALUE", help="such as rate=5 or bandwidth=2MB")
        parser.add_argument("--site", help="the site that delay, blocked and family are for")
        parser.add_swarm()
        parser.add_json()

    def run(self, args: argparse.Namespace) -> None:
        if bare := [word for word in args.values if "=" not in word]:
            raise UsageError(f"write NAME=VALUE, such as rate=5, not {bare[0][:50]!r}")
        lines = []
        if args.values or args.site is not None:
            values = dict(word.split("=", 1) for word in args.values)
            lines.append(controls.set_values(_target(args), values, args.site))
        state = controls.current(_target(args))
        if args.json:
            say_json(steering_row(state))
        else:
            say(lines + labelled([("paused", "yes" if state.paused else "no"), *settings(state)]))


def settings(state: Steering) -> list[tuple[str, str]]:
    return [
        ("rate", pages_a_second(state.rate) if state.rate else "none"),
        ("bandwidth", f"{size(state.bandwidth)} a second" if state.bandwidth else "none"),
        ("concurrency", f"{state.concurrency:,}" if state.concurrency else "none"),
        *(("delay", f"{delay:g} s for {host}") for host, delay in sorted(state.delays.items())),
        *(("blocked", host) for host in state.blocked),
        *(
            ("family", f"{host}{pattern}: fetch {when}")
            for host, chosen in sorted(state.families.items())
            for pattern, when in chosen.items()
        ),
    ]


def _target(args: argparse.Namespace) -> Target:
    return Target(args.store, args.swarm)
