"""Limit the running crawl and later ones: rate (pages a second), bandwidth and concurrency, or with --site,
delay, blocked, and family=PATTERN with fetch=always or never. The value `none` clears one.
With no values, show what is set."""

import argparse

from crawler.cli.arguments import Parser
from crawler.cli.terminal import labelled, say, say_json
from crawler.errors import UsageError
from crawler.formatting import pages_a_second, size
from crawler.frontier.steering import Steering
from crawler.service import controls
from crawler.service.backend import Target
from crawler.service.status import steering_row


def configure(parser: Parser) -> None:
    parser.add_argument("values", nargs="*", metavar="NAME=VALUE", help="such as rate=5 or bandwidth=2MB")
    parser.add_argument("--site", help="the site that delay, blocked and family are for")
    parser.add_swarm()
    parser.add_json()


def run(args: argparse.Namespace) -> None:
    if bare := [word for word in args.values if "=" not in word]:
        raise UsageError(f"write NAME=VALUE, such as rate=5, not {bare[0][:50]!r}")
    lines = []
    if args.values or args.site is not None:
        values = dict(word.split("=", 1) for word in args.values)
        lines.append(controls.set_values(Target(args.store, args.swarm), values, args.site))
    state = controls.current(Target(args.store, args.swarm))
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
