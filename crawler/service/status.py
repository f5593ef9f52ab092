"""The parts of the status that a store and a swarm share."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from crawler.export.rows import Row, iso_time
from crawler.frontier.steering import Steering
from crawler.service.dead_ends import dead_ends
from crawler.service.verdict import ENDINGS, verdict_on
from crawler.store.records import STATE_NAMES
from crawler.store.totals import Totals
from crawler.web.seeds import Seed
from crawler.web.text import printable

UNFETCHED_STATES = ("failed", "gone", "queued", "excluded")
_NAMED_SEEDS = 20


@dataclass
class Snapshot:
    """A crawl's counts and its latest run at one moment."""

    name: str
    running: bool
    run: Row | None
    totals: Totals
    steering: Steering
    added: Sequence[Seed]  # that no crawl has taken up yet

    def __post_init__(self) -> None:
        for worker in self.run.get("workers", ()) if self.run and not self.running else ():
            worker.update(state="died" if worker["cause"] else "ended", in_flight=0)

    @property
    def state(self) -> str:
        if self.running:
            return "paused" if self.steering.paused else "running"
        ending = self.run["finish_reason"] if self.run else None
        if self.run and (word := verdict_on(self.run, self.totals, self.steering).word) in (
            "Incomplete",
            "Failed",
        ):
            return word.lower()
        return "finished" if ending in ENDINGS else "stopped" if ending else "cut short"

    def status(self, states_with_reasons: Collection[str] = STATE_NAMES) -> Row:
        return self._common() | {
            "urls": sum(self._counts().values()) + sum(self.totals.assets().values()),
            **self._counts(),
            "reasons": {
                name: self._reasons(name) if name in states_with_reasons else {} for name in STATE_NAMES
            },
            "assets": self.totals.assets(),
            "dropped": self.totals.dropped,
            "run": self.run and _run_figures(self.run),
        }

    def dashboard(self, spider: str | None, history: list[object]) -> Row:
        if run := self.run:
            history = [*history, (run["seconds"], run["pages"], run["bytes"], self.totals.count("queued"))]
        return self._common() | {
            "store": printable(self.name),
            "spider": spider,
            "waiting_seeds": [seed.url for seed in self.added[:_NAMED_SEEDS]],
            "state": self.state,
            "run": run,
            "history": history if run else [],
            "counts": self._counts(),
            "assets": self.totals.assets(),
            "dead_ends": dead_ends(self.totals),
            "causes": [
                {"state": state, "cause": printable(cause), "count": count}
                for state in UNFETCHED_STATES
                for cause, count in self._reasons(state).items()
            ],
        }

    def _common(self) -> Row:
        row: Row = {"store": self.name, "running": self.running, "steering": steering_row(self.steering)}
        has_ended = self.run and (self.run["finish_reason"] or not self.running)
        verdict = asdict(verdict_on(self.run, self.totals, self.steering)) if self.run and has_ended else None
        return row | {"added": len(self.added), "sites": self.totals.sites, "verdict": verdict}

    def _counts(self) -> dict[str, int]:
        return {state: self.totals.count(state) for state in STATE_NAMES}

    def _reasons(self, state: str) -> dict[str, int]:
        return {reason: count for reason, count in self.totals.reasons(state).items() if reason}


def steering_row(state: Steering) -> dict[str, object]:
    return {name: value for name, value in asdict(state).items() if name != "stops"}


def _run_figures(latest: Row) -> Row:
    seconds = max(latest["updated"] - latest["started"], 0)
    return {name: value for name, value in latest.items() if name != "history"} | {
        "started": iso_time(latest["started"]),
        "updated": iso_time(latest["updated"]),
        "seconds": seconds,
        "average_rate": latest["pages"] / seconds if seconds else 0.0,
    }
