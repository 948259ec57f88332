"""Measure the secret scan: what it catches, what it wrongly refuses, and how fast it runs.

Usage: python benchmarks/secrets_quality.py [--misses] [--sentences FILE]
"""

import argparse
import json
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from cases.secret_cases import HIDINGS, SENTENCES, fill, templates  # noqa: E402

from kgguard._policy.secrets import scan  # noqa: E402

DATA = Path(os.environ.get("KGGUARD_TEST_DATA", ROOT.parent / "shared")) / "data"
SETS = sorted(SENTENCES.parent.glob("secrets*.txt"))
FLOODS = (
    "a",
    "4 ",
    "eyJ",
    "sk-",
    "pw ",
    "key=",
    "password is ",
    "://a:",
    "%25",
    "DE00 ",
    "Abcdef12 ",
)
DRAWS = 20


def seconds_to_scan(texts: list[str]) -> float:
    start = time.process_time()
    for text in texts:
        scan(text)
    return time.process_time() - start


def measure_cases(path: Path, show_misses: bool) -> None:
    rng = random.Random(7)
    for sign, hiding in [("-", None), ("+", None), *(("+", name) for name in HIDINGS)]:
        drawn = [(t, fill(t, rng, hiding)) for t in templates(sign, path) for _ in range(DRAWS)]
        wrong = Counter(t for t, text in drawn if bool(scan(text).secrets) != (sign == "+"))
        name = "harmless, accepted" if sign == "-" else f"{hiding or 'plain'}, refused"
        print(f"{name:26}{1 - wrong.total() / len(drawn):7.1%} of {len(drawn)}")
        if show_misses:
            for template, count in wrong.most_common():
                print(f"    {count:3} {template!r}")


def measure_prose() -> None:
    def rows(name: str) -> list[dict[str, str]]:
        return [json.loads(line) for line in (DATA / "qed" / name).read_bytes().splitlines()]

    facts = rows("facts.jsonl")
    corpora = {
        "PEP sentences": (DATA / "prose.txt").read_text(encoding="utf-8").splitlines(),
        "QED facts": [row["fact"] for row in facts],
        "QED titles and questions": [row["title"] for row in facts]
        + [row["question"] for row in rows("questions.jsonl")],
    }
    for name, texts in corpora.items():
        results = [scan(text) for text in texts]
        rate = len(texts) / min(seconds_to_scan(texts) for _ in range(5))
        refused = sum(bool(result.secrets) for result in results)
        flagged = sum(bool(result.flags) for result in results)
        print(f"{name:26}{refused} refused, {flagged} flagged of {len(texts)}; {rate:,.0f}/s")


def measure_floods() -> None:
    seconds = {}
    for unit in FLOODS:
        seconds[unit] = seconds_to_scan([unit * ((1 << 20) // len(unit))])
    print("1 MiB of one unit:", ", ".join(f"{unit!r} {s:.1f} s" for unit, s in seconds.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="list the sentences judged wrongly")
    parser.add_argument("--sentences", type=Path, help="measure only this file of sentences")
    arguments = parser.parse_args()
    for file in [arguments.sentences] if arguments.sentences else SETS:
        print(file.name)
        measure_cases(file, arguments.misses)
    if not arguments.sentences:
        if DATA.exists():
            measure_prose()
        measure_floods()
