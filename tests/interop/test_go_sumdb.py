"""Go's sumdb packages, which share no code with us, judge our checkpoints and proofs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from world import World, program

from kgguard.audit._encoding import b64
from kgguard.audit._note import Checkpoint


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "interop"
    build = [program("go"), "build", "-buildvcs=false", "-o", binary, "."]
    subprocess.run(build, cwd=Path(__file__).parent, check=True)

    def accepted(claims):
        lines = "\n".join(map(json.dumps, claims))
        ran = subprocess.run([binary], input=lines, text=True, capture_output=True, check=True)
        answers = ran.stdout.splitlines()
        assert len(answers) == len(claims) > 0
        return [answer == "ok" for answer in answers]

    return accepted


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    """At each size of a real ledger: its note, its tree, and every proof that it can give."""
    world = World(tmp_path_factory.mktemp("interop") / "world")
    made, notes = [], []
    while len(made) < 1200:
        if len(notes) == 3:
            world.local.propose("example", "Die Zahlungen laufen über Zürich.")
        with world.ada._workspace.ledger.view() as view:
            note = view.head.note
            base = {"vkey": str(view.roster.log_key), "checkpoint": note}
            notes.append((view.head.size, note))
            proofs = [view.proof(seq) for seq in range(view.head.size)]
            made.append({**base, "kind": "note"})
            made.append({**base, "kind": "tree", "bodies": [b.decode() for b, _ in proofs]})
            for seq, (body, path) in enumerate(proofs):
                entry = {"seq": seq, "body": body.decode(), "path": list(map(b64, path))}
                made.append({**base, "kind": "inclusion", **entry})
            for size, earlier in notes:
                path = list(map(b64, view.consistency(size)))
                made.append({**base, "kind": "consistency", "earlier": earlier, "path": path})
        world.local.pending()
    world.close()
    return made


def test_go_accepts_our_checkpoints_trees_and_proofs(judge, claims):
    assert all(judge(claims))


def test_go_accepts_the_files_that_the_commands_write(judge, world):
    note, trust = world.folder / "note", world.folder / "trust.json"
    assert world.kg("audit", "trust", "--output", trust).exit == 0
    assert world.kg("audit", "checkpoint", "--output", note).exit == 0
    bodies = [body.decode() for (body,) in world.sql("SELECT body FROM entries ORDER BY seq")]
    vkey = json.loads(trust.read_text())["vkey"]
    claim = {"kind": "tree", "vkey": vkey, "checkpoint": note.read_text(), "bodies": bodies}
    assert judge([claim]) == [True]


def altered(claim):
    other = b64(os.urandom(32))
    note = Checkpoint.parse(claim["checkpoint"])
    if claim["kind"] == "note":
        yield {"checkpoint": str(note).replace(b64(note.root), other)}
        yield {"checkpoint": str(note).replace(f"\n{note.size}\n", f"\n{note.size + 1}\n")}
    if claim["kind"] == "tree":
        yield {"bodies": [*claim["bodies"][:-1], claim["bodies"][-1] + " "]}
    if claim["kind"] == "inclusion":
        yield {"body": claim["body"].replace('"v":1', '"v":2')}
        yield {"seq": claim["seq"] + 1}
    if "path" in claim:
        yield {"path": [*claim["path"], other]}
        if claim["path"]:
            yield {"path": [other, *claim["path"][1:]]}


def test_go_refuses_each_of_them_once_altered(judge, claims):
    assert not any(judge([{**claim, **change} for claim in claims for change in altered(claim)]))
