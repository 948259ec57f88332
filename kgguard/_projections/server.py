"""Keeping a graph server in step with the ledger, a group at a time, from any gateway.

A group in a server belongs to the one log that claimed it. A log claims a group only if nobody
else's rows are in it, or by `kg adopt`. Healing deletes no row that the log did not write.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

from kgguard._graph import deadline
from kgguard._graph.damage import ProjectionDamaged, unavailable
from kgguard._graph.embedding import Embedding
from kgguard._graph.fingerprint import drift_from, split_tag
from kgguard._graph.servers.connection import Connection, connect
from kgguard._graph.servers.group import Group, Marker
from kgguard._graph.words import query_words
from kgguard._store.ledger import LedgerReader
from kgguard._store.positions import every_group, seq_of, wanted_position
from kgguard._store.queue import Queue
from kgguard._store.records import Records
from kgguard._store.view import View
from kgguard.config import Config
from kgguard.errors import Failed, InvalidInput, TimedOut

if TYPE_CHECKING:
    from kgguard._graph.index import Embedded

T = TypeVar("T")
# Each proposal of a drain asks, so a server that hangs must not cost each a whole timeout.
_SECONDS_TO_ADMIT = 3


class NotOurs(Failed):
    default_code = "graph_not_ours"


class ServerProjections:
    def __init__(self, config: Config, ledger: LedgerReader, embedding: Embedding) -> None:
        self._config, self._ledger, self._embedding = config, ledger, embedding
        self._connection: Connection | None = None
        self._connecting = threading.Lock()

    @property
    def connection(self) -> Connection:
        with self._connecting:
            if self._connection is None:
                if unsupported := self._config.unsupported():
                    raise InvalidInput(unsupported[0], code="unsupported")
                self._connection = connect(self._config)
            return self._connection

    def group(self, view: View, name: str) -> Group:
        return Group(self.connection, name, view.roster.log)

    def embedder_drift(self, marker: Marker | None) -> str | None:
        ours = self._embedding.configured
        if marker is None or not marker.position:
            return None
        return drift_from(marker.model_dump(), model=ours.name, dimensions=ours.dimensions)

    def _require_same(self, marker: Marker | None) -> None:
        if drift := self.embedder_drift(marker):
            raise InvalidInput(drift, code="embedder_drift")

    def require_same_embedder(self, groups: Sequence[str]) -> None:
        """A server that is down stops no change: a bad fact must be retirable in an outage."""
        with self._ledger.view() as view:
            held = [self.group(view, name) for name in groups]
        with suppress(Failed, TimedOut), deadline.within(_SECONDS_TO_ADMIT):
            for group in held:
                if (marker := group.marker()) and marker.log == group.log:
                    self._require_same(marker)

    def search(
        self,
        view: View,
        name: str,
        kind: str,
        query: str,
        limit: int,
        keyword: bool,
        embedded: "Embedded | None",
    ) -> list[tuple[float, str]]:
        from kgguard._graph.index_tables import quantise
        from kgguard._graph.servers.search import search

        wanted, words = wanted_position(view, [name]), query_words(query)
        if not wanted or not words or limit < 1:
            return []
        group, embedder = self.group(view, name), self._embedding.configured
        vectors = {} if embedded is None else embedded

        def read(marker: Marker) -> list[tuple[float, str]]:
            vector = None
            if not keyword:
                self._require_same(marker)
                if query not in vectors:
                    vectors[query] = quantise(embedder.embed([query]))[0]
                vector = vectors[query].astype(float).tolist() if vectors[query].any() else None
            return search(group, kind, marker, words, vector, embedder.fusion, limit)

        return self._reading(group, wanted, read)

    def distances(self, view: View, center: str, name: str) -> dict[str, int]:
        from kgguard._graph.servers.search import distances

        group = self.group(view, name)
        return self._reading(
            group, wanted_position(view, [name]), lambda _: distances(group, center)
        )

    def _reading(self, group: Group, wanted: str, read: Callable[[Marker], T]) -> T:
        with deadline.within(self._config.graph.query_timeout_seconds):
            marker = group.marker()
            if marker and marker.position == wanted:
                # If another gateway is making it afresh, the answer is short or an index is gone.
                with suppress(ProjectionDamaged):
                    found = read(marker)
                    if group.marker() == marker:
                        return found
            with self.locked(), self._ledger.view() as view:
                marker = self._catch_up(view, group)
                try:
                    return read(marker)
                except ProjectionDamaged:
                    group.make_indexes(marker.dimensions)
                    return read(marker)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps out every gateway's writers. Take a view after it, so that none is older."""
        patience = deadline.patience(self._config.graph.writer_lock_timeout_seconds)
        with ExitStack() as held:
            try:
                held.enter_context(self._ledger.lock("projections", patience))
            except TimeoutError:
                raise TimedOut(
                    "another writer is still updating the graph; try again when it ends, or raise "
                    "graph.query_timeout_seconds or graph.writer_lock_timeout_seconds"
                ) from None
            except OSError as error:
                raise unavailable("graph", error) from None
            yield

    def catch_up(self) -> None:
        self._for_each_group(self._catch_up, ())

    def rebuild(self, strays_in: Sequence[str]) -> None:
        def make_again(view: View, group: Group) -> None:
            self.claim(view, group)
            group.clear(others_too=group.name in strays_in)
            group.drop_indexes()
            self._catch_up(view, group)

        self._for_each_group(make_again, strays_in)

    def _for_each_group(self, work: Callable[[View, Group], object], also: Sequence[str]) -> None:
        """A group that is someone else's holds up no other. One that is unused is not claimed."""
        refusals = []
        with self.locked(), self._ledger.view() as view:
            for name in every_group(view):
                group = self.group(view, name)
                marker = group.marker()
                try:
                    if wanted_position(view, [name]) or _is_claimed(view, group, marker):
                        work(view, group)
                    elif name in also and (marker is None or marker.log == group.log):
                        # Nothing is to be built, but the caller must hear of rows that stay.
                        self.claim(view, group)
                except NotOurs as refusal:
                    refusals.append(refusal)
        if refusals:
            raise refusals[0]

    def claim(self, view: View, group: Group) -> Marker:
        """The group's marker, or a new one to write. Raises if the group is not ours to write."""
        marker = group.marker()
        if marker and _is_claimed(view, group, marker):
            return marker
        self.require_no_other_log(group, marker)
        if group.count_others_rows():
            raise NotOurs(
                f"{group.server.name} holds a graph in group {group.name} that kgguard did not "
                f"write, and it was left as it is; import it with `kg adopt {group.name} --apply` "
                "and have that approved, or add --discard to delete it"
            )
        return Marker(log=group.log)

    def adopt(self, name: str, awaits: str) -> None:
        """Claim a group with others' rows in it: now, or once the proposal `awaits` is applied."""
        with self.locked(), self._ledger.view() as view:
            group = self.group(view, name)
            self.require_no_other_log(group, marker := group.marker())
            if not _is_claimed(view, group, marker):
                group.mark(Marker(log=group.log, awaits=awaits))

    def discard(self, name: str) -> None:
        """Claim a group, whoever has it, and delete all that is in it."""
        with self.locked(), self._ledger.view() as view:
            group = self.group(view, name)
            group.clear(others_too=True)
            group.drop_indexes()

    def require_no_other_log(self, group: Group, marker: Marker | None) -> None:
        if marker and marker.log != group.log:
            raise NotOurs(
                f"another log keeps group {group.name} in this {group.server.name}; give this one "
                f"a place of its own in {group.server.setting}, or if the other is out of use, "
                f"delete its rows with `kg adopt {group.name} --discard --apply`"
            )

    def _catch_up(self, view: View, group: Group) -> Marker:
        marker = self.claim(view, group)
        if marker.position == wanted_position(view, [group.name]):
            return marker
        self._require_same(marker)
        since = seq_of(view, marker.position)
        if since is not None and not _erased_since(view, group.name, since):
            with suppress(ProjectionDamaged):
                return self._write(view, group, since)
        group.clear()
        return self._write(view, group, -1)

    def _write(self, view: View, group: Group, since: int) -> Marker:
        """The position moves last, so a crash repeats the rest."""
        from kgguard._graph.servers.writer import Writer

        embedder = self._embedding.configured
        if since < 0:
            group.make_indexes(embedder.dimensions)
        changed = Records(view).changed_since(group.name, since)
        Writer(group, embedder).write([each.record for each in changed])
        model, tag = split_tag(embedder.name)
        marker = Marker(
            log=group.log,
            position=wanted_position(view, [group.name]),
            model=model,
            tag=tag,
            dimensions=embedder.dimensions,
            sizes=group.measure(),
        )
        group.mark(marker)
        return marker

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def _is_claimed(view: View, group: Group, marker: Marker | None) -> bool:
    if marker is None or marker.log != group.log:
        return False
    adoption = Queue(view).get(marker.awaits, [group.name]) if marker.awaits else None
    return not marker.awaits or (adoption is not None and adoption.status == "applied")


def _erased_since(view: View, group: str, seq: int) -> bool:
    """An erasure leaves no record to write, so it shows only when the group is made afresh."""
    applied = (closed for _, closed in Queue(view).applied_erasures() if closed > seq)
    return any(view.entry(each).group == group for each in applied)
