"""The connection to a Redis server or cluster, with errors that name their cause."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from crawler.errors import OpicError, UsageError
from crawler.swarm.redis.address import PASSWORD_VARIABLE, Address

Command = Sequence[Any]

_OLDEST = 7
_TRANSIENT_REPLIES = ("OPICHELD", "BUSY", "MISCONF", "UNBLOCKED", "NOREPLICAS")
_TRANSIENT_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterError,
    exceptions.ReadOnlyError,
    exceptions.TryAgainError,
    exceptions.AskError,
    exceptions.RedisClusterException,
)


class Script(NamedTuple):
    text: str
    sha: str


@cache
def script(name: str) -> Script:
    text = files(__package__).joinpath("lua", f"{name}.lua").read_text()
    return Script(text, sha1(text.encode()).hexdigest())


class UnavailableError(OpicError):
    """A temporary failure. The command may or may not have been carried out."""


class BusyError(UnavailableError):
    """Redis is reachable, but still loading its data."""


class LockedError(BusyError):
    """The swarm is locked while a checkpoint or an audit reads it."""


class FullError(OpicError):
    """Redis has reached its `maxmemory`, and did nothing."""


class Connection:
    """A blocking, thread-safe client."""

    def __init__(self, address: Address) -> None:
        self.address = address
        arguments: dict[str, Any] = address.connection | {
            "protocol": 2,
            "socket_timeout": 20,
            "socket_connect_timeout": 3,
            "retry": Retry(NoBackoff(), 0),  # only the caller knows what is safe to send twice
        }
        self.client: Any = redis.Redis(**arguments)
        with self.errors():
            version, self.is_cluster = self._identify()
            if int(version.partition(".")[0]) < _OLDEST:
                raise UsageError(f"a swarm needs Redis {_OLDEST} or later, not {version}")
            if self.is_cluster:
                self.client.close()
                del arguments["db"]
                arguments["retry"] = Retry(NoBackoff(), 2)  # to follow slots that have moved
                self.client = redis.RedisCluster(**arguments)

    def close(self) -> None:
        self.client.close()

    def ask(self, *command: Any) -> Any:
        with self.errors():
            return self.client.execute_command(*command)

    def ask_all(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands in one round trip to each server."""
        if len(commands) < 2:
            return [self.ask(*command) for command in commands]
        with self.errors():
            return _raised(self._pipeline(commands))

    def evaluate(self, script: Script, calls: Sequence[Command]) -> list[Any]:
        """Run a script once for each call, which is a key and its arguments."""
        if not calls:
            return []
        keyed = [self._with_keys(*call) for call in calls]
        with self.errors():
            answers = self._pipeline([("EVALSHA", script.sha, *call) for call in keyed])
            for at, answer in enumerate(answers):
                if isinstance(answer, exceptions.NoScriptError):
                    answers[at] = self.client.execute_command("EVAL", script.text, *keyed[at])
            return _raised(answers)

    def servers(self) -> list[Any]:
        """A client for each server that holds keys."""
        if not self.is_cluster:
            return [self.client]
        return [self.client.get_redis_connection(node) for node in self.client.get_primaries()]

    def keys(self, pattern: str) -> Iterator[bytes]:
        with self.errors():
            for server in self.servers():
                yield from server.scan_iter(pattern, count=1000)

    def infos(self, *sections: str) -> list[dict[str, Any]]:
        """Each server's INFO, or nothing for a user who may not ask."""
        with self.errors():
            try:
                return [server.info(*sections) for server in self.servers()]
            except exceptions.NoPermissionError:
                return []

    def risks(self) -> list[str]:
        """Warnings about server settings that could lose the crawl."""
        found = set()
        if not (infos := self.infos()):
            found.add("refuses INFO: see for yourself that it has `appendonly yes` and evicts no keys")
        for info in infos:
            if not info.get("aof_enabled"):
                found.add("keeps no append-only file, so a restart loses work: set `appendonly yes`")
            if info.get("maxmemory_policy", "noeviction") != "noeviction":
                found.add("evicts keys when full, which loses pages: set `maxmemory-policy noeviction`")
        return [f"Redis at {self.address} {risk}" for risk in sorted(found)]

    def gone(self) -> OpicError:
        advice = "start its workers again, which load it from their stores, or `opic swarm restore` it"
        return OpicError(f"Redis at {self.address} no longer holds this crawl: {advice}")

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError, UnicodeError) as error:
            raise self._explained(error) from None

    def _identify(self) -> tuple[str, bool]:
        """The server's version, and whether it is in a cluster."""
        try:
            info = self.client.info()
        except exceptions.NoPermissionError:
            words = self.client.execute_command("HELLO")  # which every user may send
            hello = dict(zip(words[::2], words[1::2], strict=True))
            return hello[b"version"].decode(), hello[b"mode"] == b"cluster"
        return str(info["redis_version"]), bool(info.get("cluster_enabled"))

    def _with_keys(self, key: str, *arguments: Any) -> Command:
        """A script's key count, keys and arguments.

        While a slot moves, its keys lie on two servers, and a script would fail half done. Naming a key
        that never exists makes both servers answer TRYAGAIN until the move is over.
        """
        return (2, key, f"{key}:absent", *arguments) if self.is_cluster else (1, key, *arguments)

    def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        if len(commands) == 1:
            try:
                return [self.client.execute_command(*commands[0])]
            except exceptions.NoScriptError as error:
                return [error]
        pipeline = self.client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        answers: list[Any] = pipeline.execute(raise_on_error=False)
        return answers

    def _explained(self, error: Exception) -> OpicError:
        where, cause = f"Redis at {self.address}", str(error)[:300]
        if password := self.address.connection["password"]:
            cause = cause.replace(password, "***")
        if isinstance(error, exceptions.AuthenticationError):
            advice = f"give the right one in ${PASSWORD_VARIABLE}, or in the URL"
            return UsageError(f"{where} {'refuses the' if password else 'needs a'} password: {advice}")
        if isinstance(error, exceptions.OutOfMemoryError):
            return FullError(f"{where} is full: raise its `maxmemory`")
        if cause.startswith("OPICGONE"):
            return self.gone()
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return UsageError(f"{where} has a certificate that is not trusted: add ?ssl_ca_certs=FILE")
        if cause.startswith("OPICHELD"):
            return LockedError("a checkpoint of the swarm is being read")
        if isinstance(error, exceptions.BusyLoadingError):
            return BusyError(f"{where} is loading its data")
        if isinstance(error, (*_TRANSIENT_ERRORS, OSError)) or cause.startswith(_TRANSIENT_REPLIES):
            with suppress(Exception):  # a cluster may have moved its slots
                self.client.nodes_manager.initialize()
            return UnavailableError(f"cannot reach {where}: {cause}")
        return OpicError(f"{where} answered: {cause}")


def _raised(answers: list[Any]) -> list[Any]:
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return answers
