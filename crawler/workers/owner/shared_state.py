"""Keeps the workers' copies of the owner's state current."""

from collections.abc import Sequence

from crawler.run.session import Session
from crawler.workers import messages
from crawler.workers.owner.process import Worker


class SharedState:
    """A change goes out ahead of the next leases. The store must be free for both methods."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._steering = session.steering
        self._dictionary = messages.Dictionary(0, b"")
        self._addresses: set[str] = set()
        self._logins: dict[str, bytes] = {}

    def send_all(self, worker: Worker) -> None:
        addresses, logins = messages.SeedAddresses(list(self._addresses)), messages.Logins(self._logins)
        for message in (messages.Steer(self._steering), self._dictionary, addresses, logins):
            worker.channel.send(message)

    def send_changes(self, workers: Sequence[Worker]) -> None:
        session, changes = self._session, list[messages.Message]()
        compression, addresses = session.store.content_file.compression, session.network.guard.seed_addresses
        if session.steering is not self._steering:
            self._steering = session.steering
            changes.append(messages.Steer(self._steering))
        if compression.newest != self._dictionary.id and (
            words := session.attempt(compression.words, compression.newest)
        ):
            self._dictionary = messages.Dictionary(compression.newest, words)
            changes.append(self._dictionary)
        if len(addresses) != len(self._addresses):
            changes.append(messages.SeedAddresses(list(addresses - self._addresses)))
            self._addresses |= addresses
        if len(session.seeding.logins) != len(self._logins):
            self._logins = dict(session.seeding.logins)
            changes.append(messages.Logins(self._logins))
        for worker in workers:
            for change in changes:
                worker.channel.send(change)
