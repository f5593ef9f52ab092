"""Forwarding messages between partitions, which cannot reach each other in a cluster."""

from collections import defaultdict
from collections.abc import Collection

from crawler.swarm.redis.client import SwarmClient

OutboxEntry = tuple[
    int, int, int, bytes
]  # the partitions from and to, the number in the outbox, the messages

_AT_ONCE = 100
_ROUNDS = 8


class OutboxRelay:
    """Any worker may forward any entry, any number of times: the receiver applies it once."""

    def __init__(self, client: SwarmClient) -> None:
        self._client = client

    def forward(self, sources: Collection[int]) -> None:
        """Deliver what these partitions have for others, and the messages that result."""
        client = self._client
        for _ in range(_ROUNDS if client.partitions > 1 else 0):
            if not (pending := self.collect(sources)):
                break
            sources = self.deliver(pending)
            last = {source: number for source, _, number, _ in pending}
            client.shared_many(
                "delivered", [(client.key("outbox", at), number + 1) for at, number in last.items()]
            )

    def collect(self, sources: Collection[int]) -> list[OutboxEntry]:
        client = self._client
        found = client.shared_many(
            "collect", [(client.key("outbox", at), client.worker, _AT_ONCE) for at in sources]
        )
        return [
            (source, int(target), int(entry_id.partition(b"-")[0]), messages)
            for source, entries in zip(sources, found, strict=True)
            for entry_id, (target, messages) in entries
        ]

    def deliver(self, pending: list[OutboxEntry]) -> list[int]:
        """Return the partitions that have more to send because of them."""
        by_target = defaultdict(list)
        for source, target, number, messages in pending:
            by_target[target].append([source, number, messages])
        answers = self._client.call("deliver", {target: [entries] for target, entries in by_target.items()})
        return [at for at, more in answers.items() if more]
