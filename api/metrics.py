"""Prometheus metrics, summed over all workers."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_BUCKETS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 15, 60)


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        labels = ("method", "route", "status")
        requests = Counter("tiler_requests", "Requests answered", labels, registry=registry)
        seconds = Histogram(
            "tiler_request_seconds",
            "Time to answer",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self.jobs = Counter(
            "tiler_jobs", "Jobs offered to a lane", ["lane", "outcome"], registry=registry
        )

    def record(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(route).observe(seconds)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        every_worker = CollectorRegistry()
        MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)
