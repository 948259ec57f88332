"""The time and memory that `kg ingest --apply` takes for a long PDF and a long Word file.

Usage: python benchmarks/documents_scale.py [--pages 300] [--only pdf|docx]

Each format is ingested at a tenth of the length and at full length, into new workspaces. Then one
sentence of the long one is edited, and it is ingested again. Exits 1 if a target is missed.
"""

import argparse
import io
import json
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch

from support import ROOT
from support.memory import watched
from support.workspace import Workspace

MOST_SECONDS, MOST_MB, MOST_RATIO = 60, 600, 12
CAP_MB = 2_000


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    # The facts added, changed and removed.
    counts: tuple[int, int, int]


def builders(name: str) -> ModuleType:
    with patch.object(sys, "path", [str(ROOT / "tests"), *sys.path]):
        return import_module(f"features.documents.{name}")


def pdf(pages: int, edited: bool) -> bytes:
    files = builders("pdf_files")
    sentences = files.sentences

    def edit() -> Iterator[str]:
        for number, text in enumerate(sentences()):
            yield f"{text[:-1]} again." if edited and number == pages else text

    with patch.object(files, "sentences", edit):
        return bytes(files.long_document(pages))


def docx(pages: int, edited: bool) -> bytes:
    data = bytes(builders("word_files").long_document(pages))
    if not edited:
        return data
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(copy, "w") as new:
        for part in old.infolist():
            body = old.read(part)
            if part.filename == "word/document.xml":
                body = body.replace(b". </w:t>", b" again. </w:t>", 1)
            new.writestr(part, body)
    return copy.getvalue()


FORMATS = {"pdf": pdf, "docx": docx}


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ingest(workspace: Workspace, name: str, data: bytes) -> Run:
    file, figure = workspace.folder / name, workspace.folder / "peak"
    file.write_bytes(data)
    command = watched(workspace.command("ingest", file, "--apply", "--as", "ada"), figure, CAP_MB)
    cpu, start = children_cpu(), time.perf_counter()
    ran = subprocess.run(command, env=workspace.env, capture_output=True, text=True)
    seconds, peak = time.perf_counter() - start, float(figure.read_text())
    if ran.returncode or not (result := json.loads(ran.stdout))["applied"]:
        sys.exit(f"{name}: exit {ran.returncode} at {peak:.0f} MB: {ran.stderr or ran.stdout:.600}")
    counts = (result["added"], result["changed"], result["removed"])
    return Run(seconds, children_cpu() - cpu, peak, counts)


def show(work: str, run: Run) -> None:
    print(
        f"{work:<32}{sum(run.counts):>7,} fact(s){run.seconds:>7.1f} s"
        f"{run.cpu_seconds:>7.1f} s CPU{run.peak_mb:>6.0f} MB",
        flush=True,
    )


def measure(kind: str, pages: int, scratch: Path) -> bool:
    """Prints the figures of one format. Returns whether it met every target."""
    make, name = FORMATS[kind], f"handbook.{kind}"
    small, large = (Workspace(scratch / f"{kind}-{size}").init() for size in ("small", "large"))
    show(f"{kind}, {pages // 10} pages", short := ingest(small, name, make(pages // 10, False)))
    show(f"{kind}, {pages} pages", long := ingest(large, name, make(pages, False)))
    show(f"{kind}, one sentence edited", edit := ingest(large, name, make(pages, True)))
    if edit.counts != (0, 1, 0):
        sys.exit(f"one edit added, changed and removed {edit.counts} facts")
    ratio, cpu_ratio = long.seconds / short.seconds, long.cpu_seconds / short.cpu_seconds
    growth = f"ten times the text: {ratio:.1f} times as long ({cpu_ratio:.1f} by CPU)"
    targets = {
        f"{pages} pages in under {MOST_SECONDS} s": long.seconds < MOST_SECONDS,
        f"{pages} pages in under {MOST_MB} MB": long.peak_mb < MOST_MB,
        f"{growth}, at most {MOST_RATIO}": ratio <= MOST_RATIO,
    }
    for target, met in targets.items():
        print(f"  {'met' if met else 'MISSED':<8}{target}", flush=True)
    return all(targets.values())


def main() -> int:
    parser = argparse.ArgumentParser(description="Time and memory of ingesting long documents.")
    parser.add_argument("--pages", type=int, default=300)
    parser.add_argument("--only", choices=list(FORMATS))
    arguments = parser.parse_args()
    if arguments.pages < 10:
        parser.error("--pages is at least 10")
    with tempfile.TemporaryDirectory() as scratch:
        kinds = [arguments.only] if arguments.only else FORMATS
        met = [measure(kind, arguments.pages, Path(scratch)) for kind in kinds]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
