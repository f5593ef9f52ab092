"""Look after a swarm, which --swarm or a worker's --store names.
status: counts and workers. verify: check its invariants. import: load the frontier of a crawl's store.
checkpoint FILE, restore FILE: save and load its state. forget WORKER: fetch again what a lost store held.
drop: remove the crawl from Redis."""

import argparse
from itertools import islice
from pathlib import Path

from crawler.cli import status
from crawler.cli.arguments import Parser
from crawler.cli.terminal import note, progress_bar, say
from crawler.errors import UsageError
from crawler.formatting import did_you_mean, plural
from crawler.service.backend import Target
from crawler.service.lookup import opened
from crawler.store.store import CATALOG
from crawler.swarm.admin import checkpoint, loading
from crawler.swarm.admin.upgrading import upgrade_swarm
from crawler.swarm.redis import logs
from crawler.swarm.redis.address import Address
from crawler.swarm.redis.client import SwarmClient

# Each action, and the word that it takes.
_ACTIONS = {
    "status": "",
    "verify": "",
    "import": "",
    "checkpoint": "FILE",
    "restore": "FILE",
    "forget": "WORKER",
    "drop": "",
}
_SHOWN_PROBLEMS = 50


def configure(parser: Parser) -> None:
    parser.add_argument("action", metavar="ACTION", help=", ".join(_ACTIONS))
    parser.add_argument("word", nargs="?", metavar="FILE|WORKER", help="for checkpoint, restore and forget")
    parser.add_swarm()
    parser.add_argument("--replace", action="store_true", help="let import or restore overwrite a crawl")
    parser.add_json()


def run(args: argparse.Namespace) -> int | None:
    action = args.action
    if action not in _ACTIONS:
        hint = did_you_mean(action, _ACTIONS) or f"; choose from {', '.join(_ACTIONS)}"
        raise UsageError(f"`opic swarm` has no action {action!r}{hint}")
    if bool(args.word) != bool(_ACTIONS[action]):
        raise UsageError(f"write: opic swarm {f'{action} {_ACTIONS[action]}'.strip()} --swarm URL")
    is_named = args.swarm is not None or (args.store / CATALOG).exists()
    if not is_named or (url := Target(args.store, args.swarm).find_swarm()) is None:
        raise UsageError("name the swarm with --swarm redis://HOST:6379/0, or a worker's store with --store")
    if action == "status":
        status.show(Target(args.store, url), args.json)
        return None
    with SwarmClient(Address.parse(url)) as client:
        if action in ("verify", "checkpoint", "forget"):
            upgrade_swarm(client)
        if action == "verify":
            return _verify(client)
        say([_change(client, args)])
        for risk in client.redis.risks() if action in ("import", "restore") else ():
            note(risk)
    return None


def _change(client: SwarmClient, args: argparse.Namespace) -> str:
    match args.action:
        case "import":
            with opened(args.store, write=True) as store, progress_bar() as progress:
                loading.import_store(store, client, progress, args.replace)
            return (
                f"Imported {plural(store.totals.pages, 'URL')}. Start workers on new stores, "
                f"and later `opic merge` those into {args.store}, which keeps the pages fetched so far."
            )
        case "checkpoint":
            checkpoint.save(client, Path(args.word).expanduser())
            return f"Saved the swarm to {args.word}."
        case "restore":
            checkpoint.restore(client, Path(args.word).expanduser(), args.replace)
            return f"Restored the swarm from {args.word}."
        case "forget":
            lost = loading.forget(client, args.word)
            return f"Forgot the worker {args.word}, and queued {plural(lost, 'page')} again."
    client.require()
    loading.drop(client)
    return "Removed the crawl from Redis. The workers' stores can still be merged."


def _verify(client: SwarmClient) -> int:
    client.require()
    with checkpoint.locked(client) as renew:
        found = (
            problem or renew() for slot in range(client.partitions) for problem in logs.problems(client, slot)
        )
        problems = list(islice(filter(None, found), _SHOWN_PROBLEMS))
    say(problems or ["The swarm is sound: every slot's log is whole, and holds only its own pages."])
    return int(bool(problems))
