"""Calls over time, by whom and of what, from counts that are kept as the log grows."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from kgguard._features.evidence.queries import Matching, audited
from kgguard._kernel import Call, Json, Outcome, operation
from kgguard._limits import RESULTS
from kgguard._store.indexes.activity import WIDTHS, Counts, Step
from kgguard._store.indexes.entry_index import recent
from kgguard.audit._encoding import timestamp
from kgguard.errors import InvalidInput

_NAMES = {"allow": "allowed", "deny": "denied", "error": "errors"}
_LONGEST: dict[Step, timedelta] = {"hour": timedelta(days=3), "day": timedelta(days=120)}
_SHORTEST_PERIOD = timedelta(hours=24)
# The start of the first bucket of each kind, to complete a bucket's name.
_ORIGIN = "0001-01-01T00:00:00+00:00"


class _Activity(Matching):
    step: Step | None = None


def _name(moment: datetime, step: Step) -> str:
    return timestamp(moment)[: WIDTHS[step]]


def _start(name: str) -> datetime:
    return datetime.fromisoformat(name + _ORIGIN[len(name) :])


def _edges(since: datetime, until: datetime, step: Step) -> list[datetime]:
    """The start of each bucket that reaches into the period, and the end of the last."""
    stride = {"hour": timedelta(hours=1), "day": timedelta(days=1), "month": timedelta(days=31)}
    edges = [_start(_name(since, step))]
    while edges[-1] < until:
        if len(edges) > RESULTS:
            raise InvalidInput(
                f"that period has over {RESULTS:,} {step}s; narrow it, or give a longer --step"
            )
        edges.append(_start(_name(edges[-1] + stride[step], step)))
    return edges


def _totals(rows: Iterable[tuple[str, str, int, int]]) -> dict[str, Json]:
    totals: dict[str, Json] = {}
    for key, outcome, calls, last in rows:
        total = totals.setdefault(key, {**dict.fromkeys(_NAMES.values(), 0), "last_seq": last})
        total[_NAMES.get(outcome, "errors")] += calls
        total["last_seq"] = max(total["last_seq"], last)
    return totals


def _busiest(label: str, totals: dict[str, Json]) -> list[Json]:
    rows = [{label: key, **total} for key, total in totals.items()]
    return sorted(rows, key=lambda row: (-sum(row[n] for n in _NAMES.values()), row[label]))


def _period(request: _Activity, now: datetime, first_hour: str | None) -> tuple[datetime, datetime]:
    if request.since:
        return request.since, request.until or max(now, request.since + timedelta(hours=1))
    until = (request.until or now).astimezone(UTC)
    return min(_start(first_hour) if first_hour else until, until - _SHORTEST_PERIOD), until


@operation("activity", "audit", "auditor", _Activity)
def activity(call: Call, request: _Activity) -> Outcome:
    """Count the calls in each hour, day or month. The period is widened to whole steps."""
    fields = request.model_dump(include={"principal", "action", "outcome"})
    only, view = replace(audited(call, request), **fields).counted(), call.view
    with closing(Counts(view.db, recent(view.db, view.head.size))) as counts:
        try:
            since, until = _period(request, call.now, counts.first_hour(only))
            fitting = (step for step, most in _LONGEST.items() if until - since <= most)
            step = request.step or next(fitting, "month")
            edges = _edges(since, until, step)
        except OverflowError:
            raise InvalidInput("that period passes the ends of the calendar; narrow it") from None
        period = _name(edges[0], step), _name(edges[-1], step)
        starts, principals, operations = (
            _totals(counts.by(column, step, period, only))
            for column in ("start", "principal", "operation")
        )
    buckets = []
    for edge in edges[:-1]:
        total = starts.get(_name(edge, step), {})
        buckets.append({"start": timestamp(edge), **{n: total.get(n, 0) for n in _NAMES.values()}})
    result = {
        "groups": list(call.groups),
        "step": step,
        "since": timestamp(edges[0]),
        "until": timestamp(edges[-1]),
        "totals": {name: sum(total[name] for total in starts.values()) for name in _NAMES.values()},
        "buckets": buckets,
        "principals": _busiest("principal", principals),
        "operations": _busiest("operation", operations),
    }
    return Outcome(result, [call.draft(group) for group in call.groups])
