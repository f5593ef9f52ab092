"""Making a store one of a swarm's members."""

import logging
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from crawler.errors import OpicError, UsageError
from crawler.store.store import Store
from crawler.swarm.entries import FORMAT
from crawler.swarm.marker import WORKER
from crawler.swarm.redis import registry
from crawler.swarm.redis.address import NAME, Address
from crawler.swarm.redis.client import Metadata, SwarmClient
from crawler.swarm.redis.connection import BusyError, UnavailableError
from crawler.swarm.redis.registry import Membership
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.web.scope import Rules

logger = logging.getLogger(__name__)

T = TypeVar("T")

FIRST_WAIT_SECONDS = 5.0
STORE_ID = "crew"  # the catalog's entry of a store that a swarm was loaded from


def retry_while_unavailable(action: Callable[[], T], seconds: float = FIRST_WAIT_SECONDS) -> T:
    """Retry for `seconds` while Redis is unreachable, and without limit while it loads its data."""
    began, has_warned = time.monotonic(), False
    while True:
        try:
            return action()
        except UnavailableError as error:
            waited = time.monotonic() - began
            if waited > seconds and not isinstance(error, BusyError):
                raise
            if waited > FIRST_WAIT_SECONDS and not has_warned:
                logger.warning("Waiting for the swarm: %s", error)
                has_warned = True
            time.sleep(0.25)


def has_joined(directory: Path, address: Address) -> bool:
    """Whether the store's member has joined this swarm before, which shows that the address is right."""
    with suppress(OpicError), Store(directory) as store:
        return bool(store.catalog.get(WORKER, {}).get("swarm") == address.url)
    return False


def shared_rules(client: SwarmClient) -> Rules | None:
    """The arguments that the swarm remembers."""
    metadata = client.metadata() or {}
    if metadata.get("run"):
        return SharedConfig.from_dict(metadata["run"]["agreement"]).config.rules
    return Rules(**metadata["rules"]) if "rules" in metadata else None


def join(store: Store, client: SwarmClient, name: str, wanted: SharedConfig) -> Membership:
    """A swarm that Redis does not hold is made, and then has all that the store knows."""
    known: dict[str, Any] = store.catalog.get(WORKER, {})
    _check_belongs(store, known, client, client.metadata())
    if known and name not in ("", known["name"]):
        raise UsageError(f"the store {store.directory} belongs to the worker {known['name']}, not {name}")
    name = name or known.get("name") or f"{_host_name()}-{secrets.token_hex(2)}"
    if not NAME.fullmatch(name):
        raise UsageError(f"bad value {name[:80]!r} for worker: expected up to 64 letters, digits and . _ -")
    store_id = known.get("id") or secrets.token_hex(8)
    disk = known.get("disk", store_id)
    joined = retry_while_unavailable(
        partial(registry.join, client, name, disk, wanted, known.get("swarm_id", ""))
    )
    swarm = {"swarm": client.address.url, "swarm_id": client.require()["id"], "format": FORMAT}
    store.catalog.set(WORKER, {"id": store_id, "disk": disk, "name": name, **swarm})
    return joined


def _check_belongs(
    store: Store, known: dict[str, Any], client: SwarmClient, metadata: Metadata | None
) -> None:
    if known and (metadata["id"] != known["swarm_id"] if metadata else known["swarm"] != client.address.url):
        raise UsageError(
            f"{store.directory} was a worker's store in a crawl that is not at {client.address}: "
            "`opic swarm restore` that crawl, or give this worker a new store"
        )
    if known and not metadata:
        logger.warning(
            "Redis at %s no longer holds this crawl, so it is loaded from this store", client.address
        )
    if metadata and not known and store.pages.count:
        disks = {metadata.get("imported"), *(member["disk"] for member in metadata["workers"].values())}
        if store.catalog.get(STORE_ID, "") not in disks:
            raise UsageError(f"{store.directory} holds a crawl of its own: give this worker a new store")


def _host_name() -> str:
    found = NAME.match(socket.gethostname().partition(".")[0][:40])
    return found[0] if found else "worker"
