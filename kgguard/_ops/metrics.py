"""Prometheus metrics. Each label's values are words that kgguard chose, and are few."""

from collections import defaultdict
from collections.abc import Mapping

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
        self._registry = own = CollectorRegistry()
        self._seen: dict[str, set[str]] = defaultdict(set)
        ProcessCollector(registry=own)
        Gauge("kgguard_build_info", "The version.", ["version"], registry=own).labels(
            __version__
        ).set(1)
        self._requests = Counter(
            "kgguard_http_requests", "Requests answered.", ["route", "status"], registry=own
        )
        self._seconds = Histogram(
            "kgguard_http_request_duration_seconds",
            "Time from a request's headers to its reply.",
            ["route"],
            buckets=_BUCKETS,
            registry=own,
        )
        self._calls = Counter(
            "kgguard_calls",
            "Calls and refusals, by the code that the caller was given.",
            ["operation", "code"],
            registry=own,
        )
        self._in_flight = Gauge(
            "kgguard_http_requests_in_flight", "Requests not yet answered.", registry=own
        )
        self._up = Gauge(
            "kgguard_backend_up", "1 if its readiness check passes.", ["backend"], registry=own
        )
        self.dropped = Counter(
            "kgguard_log_lines_dropped", "Lines that stderr did not take.", registry=own
        )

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
