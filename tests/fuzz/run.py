"""Fuzz one parser in both verifiers: `PYTHONPATH=tests python tests/fuzz/run.py TARGET [FLAGS]`.

The flags are libFuzzer's. The seeds come from audit/vectors, and a finding is any exception.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kgguard"], enable_loader_override=False):
    from fuzz.targets import TARGETS
from audit.both import standalone
from audit.edits import places, replaced

ODD = [None, True, 0, 1, -1, 1.0, 2**53, 2**64, 1e999, "", "\n", "\ud800", "é", "0" * 64, [], {}]


def changed_value(whole, chance):
    found = list(places(whole))
    path, value = chance.choice(found)
    new = chance.choice([chance.choice(ODD), chance.choice(found)[1]])
    if chance.random() < 0.6 and value:
        if isinstance(value, str):
            raw = value.encode(errors="replace")
            new = mutate(raw, len(raw) + 32, chance.getrandbits(32)).decode(errors="replace")
        elif isinstance(value, dict):
            key = chance.choice(list(value))
            fewer = {k: v for k, v in value.items() if k != key}
            new = chance.choice([fewer, {**value, chance.choice(["basis", "body", "x"]): new}])
        elif isinstance(value, list):
            new = chance.choices(value, k=len(value) + chance.randint(-1, 1))
        elif isinstance(value, int):
            new = value + chance.randint(-2, 2)
    return replaced(whole, path, new)


def mutate(data, max_size, seed):
    """Mostly change one value of the JSON, or of one of its lines, so that it still parses."""
    chance = random.Random(seed)
    for parts in ([data], data.split(b"\n")) if chance.random() < 0.8 else ():
        index = chance.randrange(len(parts))
        try:
            value = changed_value(json.loads(parts[index]), chance)
        except (ValueError, RecursionError):
            continue
        text = json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
        parts[index] = text.encode(errors="backslashreplace")
        return b"\n".join(parts)[:max_size]
    return atheris.Mutate(data, max_size)


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"name a target: {', '.join(TARGETS)}")
    for owner in (standalone, standalone.History, standalone.Roster):
        for value in list(vars(owner).values()):
            if getattr(value, "__globals__", None) is vars(standalone):
                atheris.instrument_func(value)
    # libFuzzer exits without unwinding, so the folder is left for the system to clear.
    scratch = Path(tempfile.mkdtemp(prefix="kgguard-fuzz-"))
    seeds, target = TARGETS[sys.argv[1]](scratch)
    corpus = scratch / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    given = sys.argv[2:]
    replaying = any(not word.startswith("-") for word in given)
    flags = ["-rss_limit_mb=1024", "-timeout=10", f"-artifact_prefix={scratch}/", *given]
    words = [sys.argv[0], *flags, *([] if replaying else [str(corpus)])]
    atheris.Setup(words, target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
