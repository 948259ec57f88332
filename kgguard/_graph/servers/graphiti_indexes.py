"""The indexes that Graphiti's drivers make and search by. A test compares them with its own."""

EDGES = frozenset({"RELATES_TO", "MENTIONS", "HAS_MEMBER", "HAS_EPISODE", "NEXT_EPISODE"})

# For each label, the name of the index in Neo4j and its properties.
FULL_TEXT = {
    "Episodic": ("episode_content", ("content", "source", "source_description", "group_id")),
    "Entity": ("node_name_and_summary", ("name", "summary", "group_id")),
    "Community": ("community_name", ("name", "group_id")),
    "RELATES_TO": ("edge_name_and_fact", ("name", "fact", "group_id")),
}
# For each label and property, the name in Neo4j. Graphiti adds those for dates and names itself.
RANGE = {
    (label, key): f"{name}_{key}"
    for label, name in (
        ("Entity", "entity"),
        ("Episodic", "episode"),
        ("RELATES_TO", "relation"),
        ("MENTIONS", "mention"),
    )
    for key in ("uuid", "group_id")
}


def pattern(label: str) -> str:
    """The Cypher pattern that binds `n` to a node or an edge with this label."""
    return f"()-[n:{label}]-()" if label in EDGES else f"(n:{label})"


def columns(keys: tuple[str, ...]) -> str:
    """These properties of `n`, as a list in Cypher."""
    return ", ".join(f"n.{key}" for key in keys)
