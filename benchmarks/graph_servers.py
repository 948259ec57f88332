"""Recall and speed of `ask` on Ladybug, Neo4j and FalkorDB, through the gate, on the QED questions.

Usage: python benchmarks/graph_servers.py QED_FOLDER [--facts N] [--questions N] [--only NAME ...]

It starts each server on loopback; `scripts/services install` installs them. Times are also given
as ratios to those of the first backend in the same run.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import yaml
from servers.falkordb import FalkorDB
from servers.neo4j import Neo4j
from support.qed import Qed, Question
from support.timing import seconds
from support.workspace import Workspace

from kgguard import Guard

SERVERS = {"ladybug": None, "neo4j": Neo4j, "falkordb": FalkorDB}


def measure(guard: Guard, questions: list[Question]) -> tuple[dict, dict]:
    times, recall = {"rebuild_s": seconds(lambda: guard.rebuild(apply=True))}, {}
    for mode, keyword in (("hybrid", False), ("keyword", True)):
        found, took = [], []
        for question, _, answer in questions:
            start = time.perf_counter()
            facts = guard.ask(question, keyword=keyword, max_chars=100_000)["facts"]
            took.append(time.perf_counter() - start)
            found.append(answer in [each["uuid"] for each in facts])
        recall[f"{mode}_recall_at_10"] = statistics.fmean(found)
        times[f"{mode}_median_ms"] = statistics.median(took) * 1000
    times["drift_s"] = seconds(guard.drift)
    return recall | {"drift": guard.drift()["total"]}, times


def main() -> None:
    parser = argparse.ArgumentParser(description="Recall and speed on each graph backend.")
    parser.add_argument("qed", type=Path)
    parser.add_argument("--facts", type=int, metavar="N")
    parser.add_argument("--questions", type=int, metavar="N", help="only the first N")
    parser.add_argument("--only", nargs="+", choices=SERVERS, default=list(SERVERS))
    arguments = parser.parse_args()
    qed = Qed(arguments.qed)
    with tempfile.TemporaryDirectory() as name:
        scratch, first = Path(name), {}
        space = Workspace(scratch).init()
        with space.guard("ada") as guard:
            guard.restore(qed.snapshot(scratch / "snapshot.jsonl", arguments.facts), apply=True)
        config, default = space.config, space.config.read_text()
        for backend in arguments.only:
            kind = SERVERS[backend]
            server = kind(scratch / backend) if kind else None
            try:
                if server:
                    server.start()
                config.write_text(default + (yaml.safe_dump(server.settings()) if server else ""))
                with space.guard("ada") as guard:
                    recall, times = measure(guard, qed.questions[: arguments.questions])
            finally:
                if server:
                    server.kill()
            first = first or times
            ratios = {f"{key}_ratio": each / first[key] for key, each in times.items()}
            figures = {key: round(each, 3) for key, each in (recall | times | ratios).items()}
            print(json.dumps({"backend": backend, **figures}), flush=True)


if __name__ == "__main__":
    main()
