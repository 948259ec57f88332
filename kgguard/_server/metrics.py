"""Prometheus metrics. Each label's values are words that kgguard chose, and are few."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from kgguard._version import __version__

_MOST_VALUES = 128
_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """One server's counters, in a registry of their own."""

    content_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._seen: dict[str, set[str]] = defaultdict(set)
        ProcessCollector(registry=self._registry)
        counter = partial(Counter, registry=self._registry)
        gauge = partial(Gauge, registry=self._registry)
        gauge("kgguard_build_info", "The version.", ["version"]).labels(__version__).set(1)
        self._requests = counter("kgguard_http_requests", "Requests answered.", ["route", "status"])
        self._seconds = Histogram(
            "kgguard_http_request_duration_seconds",
            "Time from a request's headers to its reply.",
            ["route"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        about = "Calls and refusals, by the code that the caller was given."
        self._calls = counter("kgguard_calls", about, ["operation", "code"])
        self._in_flight = gauge("kgguard_http_requests_in_flight", "Requests not yet answered.")
        self._up = gauge("kgguard_backend_up", "1 if its readiness check passes.", ["backend"])
        self.dropped = counter("kgguard_log_lines_dropped", "Lines that stderr did not take.")

    def request(self, route: str, status: int, seconds: float) -> None:
        """Count an HTTP request, and its duration."""
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def call(self, operation: str, code: str) -> None:
        """Count a call. Past a bound, new label values are counted as `other`."""
        self._calls.labels(self._few("operation", operation), self._few("code", code)).inc()

    def text(self, backends: Mapping[str, bool], in_flight: int) -> bytes:
        """The reply to a scrape, in Prometheus's text format."""
        self._in_flight.set(in_flight)
        for name, up in backends.items():
            self._up.labels(name).set(up)
        return generate_latest(self._registry)

    def _few(self, label: str, value: str) -> str:
        seen = self._seen[label]
        if len(seen) < _MOST_VALUES:
            seen.add(value)
        return value if value in seen else "other"
