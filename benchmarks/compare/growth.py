"""The rows that set a large workspace against a small one, or against a limit on memory."""

import json
from collections.abc import Iterator
from functools import partial
from statistics import fmean

from support.memory import watched
from support.timing import median_ms
from support.workspace import Workspace

from compare import building
from compare.figures import Figure, require
from compare.processes import output, search_arguments, serving
from compare.run import Run
from kgguard import Guard

LIMIT_MB = 600


def _require_answers(run: Run, facts: int, answers: list[list[str]]) -> None:
    """A large workspace holds numbered copies of each fact, and any copy will do."""
    found = [
        any(text.endswith(run.qed.facts[question.place]) for text in answer)
        for question, answer in zip(run.qed.questions, answers, strict=False)
        if question.place < facts
    ]
    require(fmean(found) >= 0.3, f"among {facts:,} facts, recall was {fmean(found):.2f}")


def search_growth(run: Run) -> Iterator[Figure]:
    counts = (run.sizes.most_facts, run.sizes.more_facts)
    answers: list[list[list[str]]] = [[], []]

    def search(guard: Guard, given: list[list[str]]) -> None:
        query = run.qed.questions[len(given)].text
        facts = guard.call("search_memory_facts", search_arguments(query))["facts"]
        given.append([each["fact"] for each in facts])

    large, small = (run.built((building.facts, count)) for count in counts)
    with large.guard() as one, small.guard() as other:
        sides = [partial(search, one, answers[0]), partial(search, other, answers[1])]
        ours, theirs = median_ms(sides, run.sizes.searches)
    for count, given in zip(counts, answers, strict=True):
        _require_answers(run, count, given)
    yield Figure(
        f"search, {counts[0]:,} facts", "ms", ours, theirs, f"{counts[1]:,} facts", "cost", 3
    )


def open_growth(run: Run) -> Iterator[Figure]:
    counts, fact = (run.sizes.most_entries, run.sizes.entries), run.qed.uuid(0)
    spaces, rounds = [run.built((building.entries, n)) for n in counts], 7 * run.sizes.rounds

    def open_and_read(space: Workspace) -> None:
        with space.guard() as guard:
            guard.edge(fact)

    ours, theirs = median_ms([partial(open_and_read, space) for space in spaces], rounds)
    for space, count in zip(spaces, counts, strict=True):
        last = space.last_entry()
        require(last["seq"] >= count + rounds and last["ids"][0] == fact, "a read left no entry")
    work = f"opening and appending, {counts[0]:,} entries"
    yield Figure(work, "ms", ours, theirs, f"{counts[1]:,} entries", "cost", 1.2)


def memory(run: Run) -> Iterator[Figure]:
    peak = run.folder() / "peak"

    def figure(work: str) -> Figure:
        mb = float(peak.read_text())
        return Figure(f"peak memory, {work}", "MB", mb, LIMIT_MB, "the limit", "cost", 1)

    count = run.sizes.most_facts
    space = run.built((building.facts, count))
    with serving(space, watched(space.command("serve"), peak)) as search:
        answers = [search(each.text)[1] for each in run.qed.questions[: run.sizes.searches]]
    _require_answers(run, count, [[each["fact"] for each in answer] for answer in answers])
    yield figure(f"serving {count:,} facts")

    count = run.sizes.most_entries
    space = run.built((building.entries, count))
    report = json.loads(output(watched(space.command("audit", "verify"), peak), space.env))
    require(report["verdict"] == "valid" and report["entries"] >= count, f"verify said {report}")
    yield figure(f"verifying {count:,} entries")
