"""Change sets with their facts revealed, and each run of other items as a few hashes."""

from collections.abc import Iterable, Iterator, Sequence

from kgguard.audit import _merkle
from kgguard.audit._base import Count, Exact, Hash, Tree
from kgguard.audit._content import Item
from kgguard.audit._density import check_density
from kgguard.audit._documents import strict_json
from kgguard.audit._encoding import canonical

FACT_LINE_BYTES = 32 << 20
_FACT = "entity_edge"


class _Fact(Exact):
    id: str
    salt: Hash
    body: str


class _Subtree(Exact):
    hash: Hash
    size: Count


class _Subtrees:
    """Complete subtrees, side by side from leaf `end`. Siblings become their parent."""

    def __init__(self) -> None:
        self.end = 0
        self.held: list[tuple[int, bytes]] = []

    def add(self, size: int, root: bytes) -> None:
        if size.bit_count() != 1 or self.end % size:
            raise ValueError("a subtree is out of place")
        self.end += size
        while self.held and self.held[-1][0] == size and self.end % (2 * size) == 0:
            size, root = 2 * size, _merkle.node_hash(self.held.pop()[1], root)
        self.held.append((size, root))

    def flush(self) -> Iterator[bytes]:
        held, self.held = self.held, []
        return (canonical({"hash": root.hex(), "size": size}) + b"\n" for size, root in held)

    def tree(self) -> Tree:
        root = _merkle.Frontier(self.end, (root for _, root in self.held)).root()
        return Tree(size=self.end, root=root.hex())


def revealing(applied: int, items: Iterable[tuple[Item, bool]]) -> Iterator[bytes]:
    """The lines for one change set, given each item and whether to reveal it."""
    yield canonical({"applied": applied}) + b"\n"
    others = _Subtrees()
    for item, reveal in items:
        if reveal:
            yield from others.flush()
            others.end += 1
            fact = {"id": item.id, "salt": item.salt.hex(), "body": item.body.decode()}
            yield canonical(fact) + b"\n"
        else:
            others.add(1, item.leaf())
    yield from others.flush()


def revealed(
    lines: Iterator[bytes], applied: Sequence[tuple[int, str, Tree | None, bool]]
) -> Iterator[tuple[str, str]]:
    """Each fact's group and UUID. Raises ValueError; act on none until the last is given."""
    for seq, group, change_set, carried in applied:
        if change_set is None or next(lines, None) != canonical({"applied": seq}):
            raise ValueError(f"the change set that entry {seq} applied is missing")
        built = _Subtrees()
        while built.end < change_set.size:
            part = _part(next(lines, b""))
            if isinstance(part, _Subtree):
                built.add(part.size, bytes.fromhex(part.hash))
                continue
            if carried:
                raise ValueError("a carried change set adds no fact")
            built.add(1, Item(_FACT, part.id, bytes.fromhex(part.salt), part.body.encode()).leaf())
            record = strict_json(part.body)
            said = (record.get("kind"), record.get("uuid"), record.get("group_id"))
            if said != (_FACT, part.id, group) or not isinstance(record.get("fact"), str):
                raise ValueError("a record is not a fact of its ID and group")
            yield group, part.id
        if built.tree() != change_set:
            raise ValueError(f"a change set is not the one that entry {seq} applied")
    if next(lines, None) is not None:
        raise ValueError("it holds more than the period's change sets")


def _part(line: bytes) -> _Fact | _Subtree:
    try:
        check_density(line.decode())
        fields = strict_json(line)
        return _Subtree.model_validate(fields) if "hash" in fields else _Fact.model_validate(fields)
    except ValueError:
        raise ValueError("a line is missing or malformed") from None
