"""DNS answers that all workers share."""

import json
from contextlib import suppress

from crawler.errors import OpicError
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import site_byte


class SharedDnsCache:
    """A blocking cache in Redis. An error counts as a miss, so the worker resolves the name itself."""

    def __init__(self, client: SwarmClient) -> None:
        self._client = client

    def get(self, host: str) -> tuple[list[str], float] | None:
        key = self._key(host)
        with suppress(OpicError):
            data, milliseconds = self._client.redis.ask_all([("GET", key), ("PTTL", key)])
            if data and milliseconds > 0:
                return json.loads(data), milliseconds / 1000
        return None

    def put(self, host: str, addresses: list[str], seconds: float) -> None:
        with suppress(OpicError):
            self._client.redis.ask("SET", self._key(host), json.dumps(addresses), "PX", int(seconds * 1000))

    def _key(self, host: str) -> str:
        return self._client.key_for(f"dns:{host}", site_byte(f"http://{host}"))
