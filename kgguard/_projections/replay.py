"""Bringing any projection up to date from the ledger.

A projection stores its position: the last change set that it holds.

- The position moves with the last batch, so after a crash the other batches are written again.
- One that is damaged, or whose position is not in this history, is emptied and filled again.
- So is one that has missed an erasure, since an erasure leaves no record to write.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice

from kgguard._graph.damage import ProjectionDamaged, unavailable
from kgguard._graph.embedder import Embedder
from kgguard._graph.projection import Projection
from kgguard._records import RECORD_TYPES, Record
from kgguard._store.queries.positions import seq_of, wanted_position
from kgguard._store.queries.queue import Queue
from kgguard._store.queries.records import Records
from kgguard._store.view import View
from kgguard.errors import TimedOut

# Each projection, with the groups that it holds.
Targets = Mapping[Projection, Sequence[str]]
# A batch's vectors are all in memory at once, and so is all that Ladybug copies from it.
_NUMBERS_PER_BATCH = 8_000 * 256
# A search may have to fill an index, so that is done in little memory.
_RECORDS_PER_INDEX_BATCH = 4_000
_KIND_ORDER = {kind: rank for rank, kind in enumerate(RECORD_TYPES)}


def replay(view: View, targets: Targets, embedder: Embedder) -> None:
    """Write what each lacks, embedding a record once for all. Take the lock, then the view."""
    try:
        _replay(view, targets, embedder)
    except ProjectionDamaged:
        for projection in targets:
            projection.clear()
        _replay(view, targets, embedder)


def _replay(view: View, targets: Targets, embedder: Embedder) -> None:
    from kgguard._graph.index import record_vectors

    wanted = {each: wanted_position(view, groups) for each, groups in targets.items()}
    held = {each: _usable_position(view, each, groups) for each, groups in targets.items()}
    names = {group for groups in targets.values() for group in groups}
    newest = {group: wanted_position(view, [group]) for group in sorted(names)}
    # The group that changed last goes last, and its last batch carries a shared graph's position.
    for group in sorted(newest, key=lambda group: seq_of(view, newest[group])):
        since = {each: seq_of(view, held[each]) for each in targets if group in targets[each]}
        behind = [each for each in since if since[each] < seq_of(view, newest[group])]
        if not behind:
            continue
        size, first = _NUMBERS_PER_BATCH // embedder.dimensions, min(since.values())
        if any(each.store == "graph" for each in behind):
            changed = (each.record for each in Records(view).changed_since(group, first))
            # Nodes go before the edges that name them.
            records = iter(sorted(changed, key=lambda record: _KIND_ORDER[record.kind]))
        else:
            records = (each.record for each in Records(view).searchable_since(group, first))
            size = min(size, _RECORDS_PER_INDEX_BATCH)
        for batch, is_last in _batches(records, size):
            vectors = record_vectors(embedder, batch)
            for each in behind:
                is_done = is_last and wanted[each] == newest[group]
                each.write(batch, wanted[each] if is_done else held[each], vectors)


def _usable_position(view: View, projection: Projection, groups: Sequence[str]) -> str:
    """Its position, or "" once it has been emptied because it cannot be added to."""
    position, wanted = projection.position(), wanted_position(view, groups)
    if position == wanted:
        return position
    seq = seq_of(view, position)
    erasures = (closed for _, closed in Queue(view).applied_erasures() if closed > seq)
    if 0 <= seq < seq_of(view, wanted) and not any(view.entry(e).group in groups for e in erasures):
        return position
    projection.clear()
    return ""


def _batches(records: Iterator[Record], size: int) -> Iterator[tuple[list[Record], bool]]:
    """At least one batch, each with whether it is the last."""
    batch = list(islice(records, size))
    for following in records:
        yield batch, False
        batch = [following, *islice(records, size - 1)]
    yield batch, True


@contextmanager
def holding(lock: AbstractContextManager[None], store: str) -> Iterator[None]:
    """Hold a lock that keeps other writers out of `store`, or say why it cannot be had."""
    with ExitStack() as held:
        try:
            held.enter_context(lock)
        except TimeoutError:
            raise TimedOut(
                f"another writer is still updating the {store}; try again when it ends, or raise "
                "graph.query_timeout_seconds (for a write, graph.writer_lock_timeout_seconds)"
            ) from None
        except OSError as error:
            raise unavailable(store, error) from None
        yield
