"""Finding records in the derived tables. These give IDs and counts, which are never evidence."""

from kgguard._records import Fact
from kgguard._store.sql import Db

_NODE_KINDS = "kind IN ('entity_node', 'episodic_node')"


class Lookups:
    def __init__(self, db: Db) -> None:
        self._db = db

    def owner(self, uuid: str) -> tuple[str, str] | None:
        """The group and kind under which a UUID is filed. A hint, for refusals only."""
        row = self._db.execute("SELECT grp, kind FROM records WHERE id = ?", (uuid,)).fetchone()
        return (row[0], row[1]) if row else None

    def episodes_of(self, fact: Fact) -> tuple[str, ...]:
        """Those that it cites, and those that cite it."""
        citing = self._ids("SELECT edge FROM links WHERE node = ?", (fact.uuid,))
        return tuple(sorted({*fact.episodes, *citing}))

    def last_applied(self, group: str) -> int | None:
        seq = self._db.execute(
            "SELECT max(closed) FROM proposals WHERE grp = ? AND status = 'applied'", (group,)
        ).fetchone()[0]
        return seq if isinstance(seq, int) else None

    def count_nodes(self, group: str) -> int:
        query = f"SELECT count(*) FROM records WHERE grp = ? AND {_NODE_KINDS}"
        return int(self._db.execute(query, (group,)).fetchone()[0])

    def newest_episodes(self, group: str, limit: int) -> list[str]:
        return self._ids(
            f"SELECT id FROM records WHERE grp = ? AND {_NODE_KINDS} AND kind = 'episodic_node' "
            "ORDER BY starts DESC, id LIMIT ?",
            (group, limit),
        )

    def linked(self, node: str, limit: int) -> list[str]:
        """The facts and mentions that touch an entity or an episode."""
        query = "SELECT DISTINCT edge FROM links WHERE node = ? ORDER BY edge LIMIT ?"
        return self._ids(query, (node, limit))

    def was_filed(self, node: str, edge: str) -> bool:
        """Whether the edge's own record made this link, so that the edge was once applied."""
        query = (
            "SELECT 1 FROM links LEFT JOIN content ON content.place = links.place "
            "WHERE node = ? AND edge = ? AND (content.id IS NULL OR content.id = edge) LIMIT 1"
        )
        return self._db.execute(query, (node, edge)).fetchone() is not None

    def lost_from(self, fact: str) -> str | None:
        """The group of an episode which shows that a fact with no row was once applied.

        An erasure removes the fact's links too.
        """
        for episode in () if self.owner(fact) else self.linked(fact, 1):
            if (owner := self.owner(episode)) and self.was_filed(episode, fact):
                return owner[0]
        return None

    def entity_named(self, group: str, name: str) -> str | None:
        return next(iter(self.entities_named(group, name, 1)), None)

    def entities_named(self, group: str, name: str, limit: int) -> list[str]:
        """With those that once had the name, and those that are only proposed."""
        query = "SELECT DISTINCT id FROM entity_names WHERE grp = ? AND name = ? COLLATE NOCASE"
        return self._ids(f"{query} ORDER BY id LIMIT ?", (group, name, limit))

    def _ids(self, query: str, values: tuple[object, ...]) -> list[str]:
        return [str(row[0]) for row in self._db.execute(query, values)]
