"""Whether questions about real documents get a right fact, with a right citation, over MCP.

Usage: python benchmarks/document_questions.py [FOLDER QUESTIONS]

Each line of QUESTIONS is {"question", "document", "pattern"}, and the default ones are
model-labelled. An answer is right if one of its first three facts matches the pattern, cites that
document, and has a quote that begins on the cited line. A question with no document should get
`unknown`. Exits 1 if a target is missed.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from support.memory import watched
from support.qed import DATA
from support.workspace import Workspace

Json = dict[str, Any]

TOP = 3
RIGHT_SHARE, UNKNOWN_SHARE = 11 / 12, 4 / 5
CAP_MB = 2_000
_OPENING_WORDS = 3


def ingest(workspace: Workspace, folder: Path) -> Json:
    command = workspace.command("ingest", folder, "--apply", "--as", "ada")
    capped = watched(command, workspace.folder / "peak", CAP_MB)
    ran = subprocess.run(capped, env=workspace.env, capture_output=True, text=True)
    # Exit 1 says that a file or a sentence was refused, and the rest still lands.
    if ran.returncode not in (0, 1) or not ran.stdout:
        sys.exit(f"kg ingest: exit {ran.returncode}: {ran.stderr}")
    return dict(json.loads(ran.stdout))


async def ask(workspace: Workspace, questions: Sequence[str]) -> list[Json]:
    program, *words = workspace.command("serve")
    server = StdioServerParameters(command=program, args=words, env=workspace.env)
    async with Client(stdio_client(server)) as client:
        results = [await client.call_tool("search_memory_facts", {"query": q}) for q in questions]
    return [dict(each.structured_content or {}) for each in results]


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def is_cited(source: Json, document: str, folder: Path) -> bool:
    """The file is read here as plain lines, so that no reader of kgguard's vouches for itself."""
    if Path(source.get("document", "")).name != document or "line" not in source:
        return False
    lines = (folder / source["document"]).read_text().split("\n")[source["line"] - 1 :]
    if lines and "row" in source and lines[0].strip().startswith("<tr"):
        # An HTML row begins at its tag, and its cells may be on the lines below.
        lines = [re.sub(r"<[^>]*>", " ", " ".join(lines).partition("</tr>")[0])]
    opening = words_of(source["quote"])[:_OPENING_WORDS]
    # The opening words may be wrapped onto the next line.
    following = iter(words_of(" ".join(lines[:2])))
    return bool(lines) and opening[0] in words_of(lines[0]) and all(w in following for w in opening)


def rank(question: Json, answer: Json, folder: Path) -> int | None:
    """The place of the first right fact, from 1."""
    for place, fact in enumerate(answer["facts"], 1):
        matches = re.search(question["pattern"], fact["fact"], re.IGNORECASE)
        if matches and is_cited(fact["source"], question["document"], folder):
            return place
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description="Questions about documents, over MCP.")
    parser.add_argument("folder", type=Path, nargs="?", default=DATA / "documents")
    parser.add_argument(
        "questions", type=Path, nargs="?", default=DATA / "document-questions.jsonl"
    )
    arguments = parser.parse_args()
    questions = [json.loads(line) for line in arguments.questions.read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch)).init()
        result = ingest(workspace, arguments.folder)
        answers = asyncio.run(ask(workspace, [each["question"] for each in questions]))
    print(
        f"{result['added']:,} facts from {len(result['documents'])} documents; "
        f"{len(result['not_read'])} places not read, {len(result['failed'])} failures"
    )
    right, unknown = [], []
    for question, answer in zip(questions, answers, strict=True):
        if question["document"]:
            place = rank(question, answer, arguments.folder)
            right.append(met := place is not None and place <= TOP)
            outcome = f"{answer['answer']}, rank {place or 'none'}"
        else:
            unknown.append(met := answer["answer"] == "unknown")
            outcome = answer["answer"]
        print(f"{'ok' if met else 'MISS':<6}{outcome:<20}{question['question']}")
    targets = {
        f"right and cited in the top {TOP}": (right, RIGHT_SHARE),
        "unknown, where there is no answer": (unknown, UNKNOWN_SHARE),
    }
    missed = [name for name, (each, share) in targets.items() if sum(each) < share * len(each)]
    for name, (each, _) in targets.items():
        print(f"{'MISSED' if name in missed else 'met':<8}{name}: {sum(each)} of {len(each)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
