"""Reading all that a group holds, for drift and for adoption. No row is trusted to be ours."""

from collections.abc import Iterator, Mapping
from typing import Any

from kgguard._graph.servers.group import END, Group
from kgguard._graph.servers.rows import OTHER_NODES, Row, is_same, read_row, row_of
from kgguard._graph.servers.writer import joined, search_words
from kgguard._records import Fact, Record

_PAGE = 500
_PROPERTIES = "{.*, name_embedding: null, fact_embedding: null}"
_EDGE = f"[[type(e)], e{_PROPERTIES}, [n.uuid, b.uuid]]"
# A problem, and the UUID and kind of the record that has it.
Difference = tuple[str, str, str]


def rows(group: Group) -> Iterator[Row]:
    """The group's nodes and every edge that leaves them, then its edges from other nodes."""
    server = group.server
    labels = ("Entity", "Episodic", *OTHER_NODES)
    inside = [f"(n:{label}) WHERE {server.in_group('n')}" for label in labels]
    nodes = list(dict.fromkeys(each for pattern in inside for each in _ids(group, pattern)))
    for found in _paged(group, nodes, f"RETURN collect([labels(n), n{_PROPERTIES}])"):
        yield read_row(*found)
    for found in _paged(group, nodes, f"MATCH (n)-[e]->(b) RETURN collect({_EDGE})"):
        yield read_row(*found)
    known = set(nodes)
    for kind in ("RELATES_TO", "MENTIONS"):
        edges = f"(n)-[e:{kind}]->(b) WHERE {server.in_group('e')}"
        outside = [each for each in _ids(group, edges) if each not in known]
        for found in _paged(group, outside, f"MATCH {edges} RETURN collect({_EDGE})"):
            yield read_row(*found)


def graph_differences(group: Group, held: Mapping[str, Record]) -> Iterator[Difference]:
    unseen = dict(held)
    for row in rows(group):
        wanted = unseen.get(row.uuid)
        if wanted is None or wanted.kind != row.kind:
            yield "unaccounted", row.uuid, row.kind
            continue
        del unseen[row.uuid]
        if not is_same(row, row_of(wanted, group.log)):
            yield "altered", row.uuid, row.kind
    yield from (("missing", uuid, record.kind) for uuid, record in unseen.items())


def index_differences(group: Group, held: Mapping[str, Record]) -> Iterator[Difference]:
    words = search_words(list(held.values()))
    query = (
        f"OPTIONAL MATCH (n)-[:{END}]->(e) WITH n, collect(e.id) AS ends"
        " RETURN collect([n.id, n.words, n.length, ends])"
    )
    for kind, label in group.labels.items():
        unseen = {uuid: record for uuid, record in held.items() if record.kind == kind}
        for uuid, *text, ends in _paged(group, _ids(group, f"(n:{label})"), query):
            record = unseen.pop(str(uuid), None)
            if record is None:
                yield "unaccounted", str(uuid), ""
                continue
            own = words[uuid]
            linked = (
                (record.source_node_uuid, record.target_node_uuid)
                if isinstance(record, Fact)
                else ()
            )
            if text != [joined(own), len(own)] or set(map(str, ends)) != set(linked):
                yield "altered", uuid, kind
        yield from (("missing", uuid, kind) for uuid in unseen)


def _ids(group: Group, pattern: str) -> list[Any]:
    query = f"MATCH {pattern} RETURN collect(DISTINCT {group.server.node_id}(n))"
    found = group.server.read(group.name, query)
    return list(found[0][0]) if found else []


def _paged(group: Group, ids: list[Any], rest: str) -> Iterator[list[Any]]:
    """Each page comes as one row, since a server may be set to cut long results short."""
    query = f"UNWIND $ids AS id MATCH (n) WHERE {group.server.node_id}(n) = id WITH n {rest}"
    for start in range(0, len(ids), _PAGE):
        for (page,) in group.server.read(group.name, query, ids=ids[start : start + _PAGE]):
            yield from page
