"""Entities and facts as a Mermaid flowchart, in which users' text stays text."""

import re
from collections.abc import Sequence

from kgguard._kernel import Json

# All but letters, digits, spaces, commas and a sentence's stop. Even inside quotes, Mermaid reads
# "1. " as a list, and "direction LR" as a statement.
_NOT_PLAIN = re.compile(r"[^\w ,.]|_|(?<![A-Za-z])\.|\.(?! )|(?<=direction) |^ ")


def _label(text: str) -> str:
    return '"' + _NOT_PLAIN.sub(lambda match: f"#{ord(match[0])};", text or "?") + '"'


def flowchart(nodes: Sequence[Json], edges: Sequence[Json], omitted: int, complete: bool) -> str:
    """Node IDs are ours, since an imported UUID may hold Mermaid's punctuation."""
    ids = {node["uuid"]: f"n{number}" for number, node in enumerate(nodes)}
    lines = [f"{ids[node['uuid']]}[{_label(node['name'])}]" for node in nodes]
    for edge in edges:
        by = edge.get("rule") or ", ".join(edge["approvers"])
        label = _label(f"{edge['fact']} Approved by {by}, entry {edge['entry']}")
        lines.append(
            f"{ids[edge['source_node_uuid']]} -->|{label}| {ids[edge['target_node_uuid']]}"
        )
    if omitted or not complete:
        count = f"{omitted}" if complete else f"Over {omitted}"
        lines.append(f'more["{count} more facts are not shown"]')
    return "\n    ".join(["flowchart LR", *lines])
