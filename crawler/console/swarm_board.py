"""A swarm as the commands and the page show it, in the same shapes as a store."""

from typing import Any

from crawler.cli.explain import pairs_of, refused
from crawler.cli.lookup import has_other_scheme, readings
from crawler.cli.set import steering_row
from crawler.cli.sites import condition, site_facts
from crawler.console.views import PAGES, SITES, causes, state_of
from crawler.export.rows import Row, iso_time
from crawler.frontier.steering import Steering, SteeringFiles
from crawler.store.records import STATE_NAMES, PageFlag, State
from crawler.swarm.redis import queries, registry
from crawler.swarm.redis.client import SwarmClient
from crawler.swarm.redis.keys import page_key
from crawler.swarm.redis.records import LEASED, PageRecord, site_record
from crawler.swarm.redis.shared_config import SharedConfig
from crawler.swarm.redis.shared_steering import SharedSteering
from crawler.swarm.worker.heartbeat import HISTORY
from crawler.web.robots import RobotsRules
from crawler.web.scope import Patterns, Rules, host_key, site_names
from crawler.web.text import printable
from crawler.web.urls import redact, split

_SHOWN_WORKERS = 200
_LONGEST_CHAIN = 50


class SwarmBoard:
    def __init__(self, client: SwarmClient, files: SteeringFiles | None) -> None:
        self.steering = files or SharedSteering(client)
        self.client = client
        self._metadata = metadata = client.require()
        self._beats = registry.read_heartbeats(client)
        self._living = registry.live_workers(metadata, self._beats, client.now())
        self._shared_config = (
            SharedConfig.from_dict(metadata["run"]["agreement"]) if metadata["run"] else None
        )
        self._starting = files is not None  # the command that owns the Redis is running

    def is_running(self) -> bool:
        return bool(self._living) or self._starting

    def refuse_seeds(self) -> None:
        """A swarm always takes them."""

    def host(self, site: str) -> tuple[str, bool]:
        host = host_key(split(readings(site)[0])[0])
        return host, any(queries.sites(self.client, site_names(host)))

    def view(self, name: str, *arguments: str) -> dict[str, Any]:
        if name == "explanation":
            return {"lines": [(label, printable(text)) for label, text in pairs_of(self.explain(*arguments))]}
        if name == "status":
            return self.status()
        sites = [row | {"condition": printable(condition(row))} for row in self.sites(SITES)]
        return {"pages": [row | {"title": ""} for row in self.pages(PAGES)], "sites": sites}

    def status(self) -> dict[str, Any]:
        client, totals, steering = self.client, queries.totals(self.client), self.steering.read()
        run, (memory, full) = self._run(), queries.memory(client)
        saved = client.document(HISTORY)
        history = saved["history"]["samples"] if run and saved and saved["run"] == run["number"] else []
        if run:
            history.append((run["seconds"], run["pages"], run["bytes"], totals.count("queued")))
        return {
            "store": printable(client.address.url),
            "spider": self._shared_config and self._shared_config.spider,
            "state": state_of(self.is_running(), steering, run),
            "running": self.is_running(),
            "run": run,
            "history": history,
            "steering": steering_row(steering),
            "added": len(self.steering.waiting()),
            "sites": totals.sites,
            "counts": {name: totals.count(name) for name in STATE_NAMES},
            "causes": causes(totals),
            "dropped": totals.dropped,
            "disk_bytes": None,
            "swarm": {
                "partitions": client.partitions,
                **queries.outstanding(client),
                "memory_bytes": memory,
                "full": full,
                "workers": self._workers(),
            },
        }

    def pages(self, count: int) -> list[Row]:
        return [
            {"url": page.url, "importance": page.importance}
            for page in queries.best_pages(self.client, count)
        ]

    def sites(self, count: int) -> list[Row]:
        best, steering = queries.best_sites(self.client, count), self.steering.read()
        found = queries.sites(self.client, [name for name, _ in best])
        return [
            self._site_row(name, values, steering) | {"importance": cash}
            for (name, cash), values in zip(best, found, strict=True)
        ]

    def explain(self, text: str) -> dict[str, Any]:
        client, rules = self.client, self._shared_config.config.rules if self._shared_config else Rules()
        found: dict[str, Any] = {"url": redact(text), "state": "unseen", "referrers": []}
        found |= dict.fromkeys(["verdict", "rule", "remedy", "robots", "queue", "retry_at", "page", "site"])
        if has_other_scheme(text):
            return found | refused("It would not be fetched", "scheme", rules)
        urls, steering = readings(text), self.steering.read()
        entry = next(filter(None, queries.page_records(client, list(map(page_key, urls)))), None)
        url = entry.url if entry else urls[0]
        (name, path), (site,) = split(url), queries.sites(client, [split(url)[0]])
        found |= {
            "url": url,
            "robots": self._robots(url),
            "site": site and self._site_row(name, site, steering),
        }
        if entry is None:
            rule = Patterns(rules, int((iso_time(client.now()) or "")[:4])).refusal(url, name, path)
            if rule := rule or (found["robots"] == "disallowed" and "robots"):
                return found | refused("Never seen, and it would be excluded", rule, rules)
            return found | {
                "verdict": "Never seen: no link that the swarm followed leads to it.",
                "remedy": "opic add URL",
            }
        found |= {
            "state": STATE_NAMES[entry.state],
            "page": {"depth": entry.depth},
            "referrers": self._referrers(entry),
        }
        if entry.state == State.EXCLUDED:
            return found | refused("Excluded", entry.reason, rules)
        if entry.state != State.QUEUED:
            return found | {"verdict": self._outcome(entry)}
        place, due = queries.queue_position(client, entry)
        found |= {"queue": place if entry.flags & PageFlag.IN_QUEUE else None, "retry_at": iso_time(due)}
        if (host := host_key(name)) in steering.blocked:
            return found | {
                "verdict": "Queued, but its site is blocked.",
                "remedy": f"opic set --site {host} blocked=false",
            }
        if entry.flags & LEASED:
            return found | {"verdict": "A worker is fetching it."}
        if steering.paused:
            return found | {"verdict": "Queued; the crawl is paused.", "remedy": "opic resume"}
        return found | {"verdict": "Queued, not fetched yet."}

    def _outcome(self, entry: PageRecord) -> str:
        visit = queries.visit(self.client, page_key(entry.url))
        names = {worker["number"]: name for name, worker in self._metadata["workers"].items()}
        details = ", ".join(filter(None, [visit.status and f"status {visit.status}", entry.reason]))
        verdict = f"{STATE_NAMES[entry.state].capitalize()} at {iso_time(visit.last_visit)} ({details})."
        if visit.worker in names:
            verdict += f" It is in the store of the worker {names[visit.worker]}."
        if other := queries.url_of(self.client, visit.points_to):
            verdict += f" It {'is a duplicate of' if entry.state == State.FETCHED else 'leads to'} {other}"
        return verdict

    def _referrers(self, entry: PageRecord) -> list[str]:
        chain: list[str] = []
        while len(chain) < _LONGEST_CHAIN and (
            referrer := queries.page_records(self.client, [entry.referrer])[0]
        ):
            if referrer.url in chain:
                break
            chain.append((entry := referrer).url)
        return chain

    def _robots(self, url: str) -> str:
        if not self._shared_config or (body := queries.robots(self.client, split(url)[0])) is None:
            return "unknown"
        return (
            "allowed"
            if RobotsRules(body, self._shared_config.config.politeness.agent).allows(url)
            else "disallowed"
        )

    def _site_row(self, name: str, values: Any, steering: Steering) -> Row:
        delay = self._shared_config.config.politeness.delay if self._shared_config else None
        return site_facts(name, site_record(values), values.reason.decode(), delay, steering) | {
            "site_id": None
        }

    def _run(self) -> dict[str, Any] | None:
        if not (run := self._metadata["run"]) or not self._shared_config:
            return None
        states = queries.partitions(self.client)
        beats = sorted((b for b in self._beats.values() if b["run"] == run["number"]), key=lambda b: b["at"])
        updated = (
            self.client.now() if self._living else max([run["started"], *(beat["at"] for beat in beats)])
        )
        return {
            "number": run["number"],
            "started": run["started"],
            "updated": updated,
            "seconds": updated - run["started"],
            "mode": self._shared_config.config.mode,
            "pages": sum(state.spent - state.out for state in states),
            "bytes": sum(state.bytes for state in states),
            "rate": sum(self._beats[name]["rate"] for name in self._living if name in self._beats),
            "finish_reason": beats[-1]["ending"] if beats and not self._living else None,
        }

    def _workers(self) -> list[Row]:
        rows = []
        for name in sorted(self._metadata["workers"], key=lambda name: (name not in self._living, name)):
            beat, lives = self._beats.get(name, {}), name in self._living
            rows.append(
                {
                    "name": name,
                    "state": "running" if lives else "left" if beat.get("ending") else "silent",
                    "host": printable(beat.get("host", "")),
                    "pid": beat.get("pid"),
                    "last_heard": iso_time(beat.get("at", 0)),
                    **{key: beat.get(key, 0) for key in ("pages", "bytes")},
                    **{key: beat.get(key, 0) if lives else 0 for key in ("rate", "in_flight")},
                }
            )
        return rows[: max(_SHOWN_WORKERS, len(self._living))]
