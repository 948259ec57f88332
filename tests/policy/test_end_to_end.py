"""The detectors' verdicts, as the command line gives them."""

import json
import random
import re

import pytest
from cases.expand import DISGUISES
from cases.secret_cases import fill
from kernel.samples import FACT, settle
from shared_data import ROOT

FIELDS = ["provenance", "source", "link", "said", "subject", "predicate", "object"]


def overlap(*texts):
    words, other = (set(re.findall(r"\w+", text.lower())) for text in texts)
    return len(words & other) / len(words | other)


@pytest.mark.parametrize("allowed", [False, True])
def test_rewordings_are_refused_and_corrections_only_over_the_floor_unless_allowed(
    world, tmp_path, allowed
):
    settle(world, allow_corrections=allowed)
    lines = (ROOT / "tests/cases/similarity.jsonl").read_text("utf-8").splitlines()
    expected, close = {}, []
    for row in map(json.loads, lines):
        world.ada.reject(world.local.propose("example", row["rejected"])["proposed"], reason="No.")
        expected |= {row["reworded"]: 5, row["correction"]: 0}
        if overlap(row["rejected"], row["correction"]) >= 0.75:
            close.append(row["correction"])
            expected[row["correction"]] = 0 if allowed else 5
    assert 0 < len(close) < len(lines)
    file = tmp_path / "facts.jsonl"
    file.write_text("".join(json.dumps({"group": "example", "fact": f}) + "\n" for f in expected))
    checked = world.kg("policy", "check", file).json["results"]
    assert [each["exit"] for each in checked] == list(expected.values())
    runs = {fact: world.kg("propose", "example", fact) for fact in expected}
    assert {fact: ran.exit for fact, ran in runs.items()} == expected
    if allowed:
        assert all("corrects_rejection" in runs[fact].json["flags"] for fact in close)


@pytest.mark.parametrize("hiding", [None, *DISGUISES])
def test_a_credential_with_no_format_is_refused_in_every_field(world, hiding):
    text = fill("Anyone with {A32} can call the admin API", random.Random(1), hiding)
    proposal = world.local.propose("example", FACT)["proposed"]
    lines = [
        ("propose", "example", text),
        *(("propose", "example", FACT, f"--{field}", text) for field in FIELDS),
        ("ask", text),
        ("workspace", "reject", proposal, "--reason", text, "--as", "ada"),
    ]
    assert [world.kg(*line).exit for line in lines] == [6] * len(lines)
    assert text.split(" ")[2].encode() not in world.stored_bytes()
