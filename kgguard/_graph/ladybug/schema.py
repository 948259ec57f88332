"""Graphiti's tables for Kuzu and Ladybug, and one of our own for the position.

Graphiti stores a fact as a node between its two entities:
(Entity)-[:RELATES_TO]->(RelatesToNode_)-[:RELATES_TO]->(Entity).
"""

TEXT, TEXTS, TIME, VECTOR = "STRING", "STRING[]", "TIMESTAMP", "FLOAT[]"
ENTITY, EPISODE, FACT = "Entity", "Episodic", "RelatesToNode_"
FACT_END, MENTION = "RELATES_TO", "MENTIONS"
# It has neither `uuid` nor `group_id`, so no query of Graphiti's can match its one row.
POSITION = "KgguardPosition_"

_COMMON = {"uuid": TEXT, "group_id": TEXT, "created_at": TIME}
_NAMED = {**_COMMON, "name": TEXT}

NODE_COLUMNS = {
    ENTITY: {
        **_NAMED,
        "labels": TEXTS,
        "summary": TEXT,
        "attributes": TEXT,
        "name_embedding": VECTOR,
    },
    EPISODE: {
        **_NAMED,
        "source": TEXT,
        "source_description": TEXT,
        "content": TEXT,
        "valid_at": TIME,
        "entity_edges": TEXTS,
    },
    FACT: {
        **_NAMED,
        "fact": TEXT,
        "episodes": TEXTS,
        **dict.fromkeys(("valid_at", "invalid_at", "expired_at", "reference_time"), TIME),
        "attributes": TEXT,
        "fact_embedding": VECTOR,
    },
    "Community": {**_NAMED, "summary": TEXT, "name_embedding": VECTOR},
    "Saga": _NAMED,
    POSITION: {"key": TEXT, "position": TEXT},
}
_LINKS = {
    FACT_END: [(ENTITY, FACT), (FACT, ENTITY)],
    MENTION: [(EPISODE, ENTITY)],
    "HAS_MEMBER": [("Community", ENTITY), ("Community", "Community")],
    "HAS_EPISODE": [("Saga", EPISODE)],
    "NEXT_EPISODE": [(EPISODE, EPISODE)],
}
LINK_COLUMNS = {table: {} if table == FACT_END else _COMMON for table in _LINKS}
TABLES = frozenset(NODE_COLUMNS) | frozenset(LINK_COLUMNS)


def definitions() -> list[str]:
    """The statements that create every table. A node table's first column is its key."""
    statements = []
    for table, columns in NODE_COLUMNS.items():
        parts = [*map(" ".join, columns.items()), f"PRIMARY KEY ({next(iter(columns))})"]
        statements.append(f"CREATE NODE TABLE {table} ({', '.join(parts)})")
    for table, pairs in _LINKS.items():
        parts = [f"FROM {source} TO {target}" for source, target in pairs]
        parts += map(" ".join, LINK_COLUMNS[table].items())
        statements.append(f"CREATE REL TABLE {table} ({', '.join(parts)})")
    return statements
