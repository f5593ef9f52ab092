"""The status in Prometheus's format."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class _Snapshot(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, steering, run = self._status, self._status["steering"], self._status["run"] or {}
        yield CounterMetricFamily("opic_run_pages", "Pages requested in the latest run", run.get("pages", 0))
        yield CounterMetricFamily("opic_run_bytes", "Body bytes of the latest run", run.get("bytes", 0))
        for name, meaning, value in (
            ("running", "1 while a crawl runs, even paused", status["running"]),
            ("paused", "1 from `opic pause` to `opic resume`", steering["paused"]),
            ("pages_per_second", "The rate over the last ten seconds", run.get("rate", 0)),
            ("last_commit_timestamp_seconds", "When a crawl last committed", run.get("updated", 0)),
            ("sites", "Known sites", status["sites"]),
            ("blocked_sites", "Sites blocked by `opic set`", len(steering["blocked"])),
            ("disk_bytes", "The size of the store", status["disk_bytes"]),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"opic_{name}", meaning, value)
        urls = GaugeMetricFamily("opic_urls", "Known URLs by state", labels=["state"])
        for state, count in status["counts"].items():
            urls.add_metric([state], count)
        yield urls
        causes = GaugeMetricFamily("opic_causes", "URLs not fetched, by cause", labels=["state", "cause"])
        for row in status["causes"]:
            causes.add_metric([row["state"], row["cause"]], row["count"])
        yield causes
        if status["swarm"]:
            yield from _of_swarm(status["swarm"])


def _of_swarm(swarm: dict[str, Any]) -> Iterator[Metric]:
    for name, meaning in (
        ("leased", "Leases that are out"),
        ("in_transit", "Batches of links between partitions"),
        ("memory_bytes", "The memory that Redis uses"),
        ("full", "1 while Redis is at its maxmemory"),
    ):
        yield GaugeMetricFamily(f"opic_swarm_{name}", meaning, swarm[name])
    up = GaugeMetricFamily("opic_worker_up", "1 while a worker reports", labels=["worker"])
    rate = GaugeMetricFamily("opic_worker_pages_per_second", "Over ten seconds", labels=["worker"])
    pages = CounterMetricFamily("opic_worker_pages", "Pages requested since it started", labels=["worker"])
    for row in swarm["workers"]:
        is_up = row["state"] in ("running", "paused")
        for family, value in ((up, is_up), (rate, row["rate"]), (pages, row["pages"])):
            family.add_metric([row["name"]], value)
    yield from (up, rate, pages)


def exposition(status: dict[str, Any]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(status))
    return generate_latest(registry)
