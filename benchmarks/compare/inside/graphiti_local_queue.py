"""Runs in graphiti-local's environment, on a JSON list of texts from standard input.

`sift` prints those that it would queue. `reject GROUP` proposes and rejects each.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from kg_mcp import gates, workspace  # type: ignore[import-not-found]

# Each proposal reads the whole queue, so the archive is made in small parts, and joined.
PART = 50


def reject(group: str, texts: list[str]) -> None:
    folder = Path(os.environ["KG_WORKSPACE_DIR"])
    folder.mkdir(exist_ok=True)
    with (folder / "archive.jsonl").open("wb") as archive:
        for start in range(0, len(texts), PART):
            with tempfile.TemporaryDirectory() as part:
                os.environ["KG_WORKSPACE_DIR"] = part
                ids = {workspace.add_proposal(group, t)["id"] for t in texts[start : start + PART]}
                workspace._human_set_status(ids, "rejected", reason="No source.")
                archive.write(Path(part, "archive.jsonl").read_bytes())


if __name__ == "__main__":
    given = json.load(sys.stdin)
    if sys.argv[1] == "sift":
        plain = (text for text in given if len(gates.sentences(text)) == 1)
        print(json.dumps([text for text in plain if not gates.secret_shapes(text)]))
    else:
        reject(sys.argv[2], given)
