"""What the command line refuses, and what it never repeats."""

import json

import pytest
from cases.expand import load
from kernel.samples import FACT, fake_secret
from shared_data import ROOT
from world import ALLOW_ALL

from kgguard.cli._app import build

CASES = load(ROOT / "tests/cases/gate.jsonl")


def commands(command=None, path=()):
    command = command or build()
    if not hasattr(command, "commands"):
        yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, (*path, name))


def test_the_cases_get_their_exits_and_no_secret_is_kept_or_printed(world, tmp_path):
    file = tmp_path / "cases.jsonl"
    file.write_text("".join(json.dumps(case) + "\n" for case in CASES))
    checked, expected = world.kg("policy", "check", file), [case["exit"] for case in CASES]
    assert (checked.exit, [each["exit"] for each in checked.json["results"]]) == (0, expected)
    assert world.ada.pending()["pending"] == []
    runs = [world.kg("propose", case["group"], case["fact"]) for case in CASES]
    assert [ran.exit for ran in runs] == expected
    entries = world.entries()
    for ran in (ran for ran in runs if ran.exit):
        assert (ran.stdout, list(ran.refusal)) == ("", ["error", "code", "audit_seq"])
        assert entries[ran.refusal["audit_seq"]]["outcome"] == "deny"
    assert len(world.ada.pending()["pending"]) == expected.count(0)
    everything = world.stored_bytes() + repr([checked, *runs]).encode()
    secrets = [case["secret"] for case in CASES if "secret" in case]
    assert len(secrets) > 15
    assert [each for each in secrets if each.encode() in everything] == []


def test_no_command_repeats_a_secret_from_a_line_that_does_not_parse(world):
    secret = fake_secret()
    for path, _ in commands():
        ran = world.kg(*path, f"--{secret}", "--as", "ada")
        assert (path, ran.exit, secret[4:] in repr(ran)) == (path, 6, False)
    assert secret[4:].encode() not in world.stored_bytes()


def test_a_secret_anywhere_on_a_command_line_is_neither_printed_nor_kept(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    secret, outside = fake_secret(), world.folder.parent
    for name, file, text in [
        ("inside", "p.rego", f"{ALLOW_ALL}# {secret}"),
        ("broken", "p.rego", f'{ALLOW_ALL}x := "{secret}" {{'),
        ("named", f"{secret}.rego", ALLOW_ALL),
        ("rows", "bad.jsonl", f'{{"fact": {secret}}}'),
        ("yaml", "bad.yaml", f"graph: [{secret}\n{secret}: 1"),
    ]:
        (outside / name).mkdir()
        (outside / name / file).write_text(text)
    lines = [
        (6, secret),
        (6, "workspace", secret),
        (6, "propose", "example", FACT, secret),
        (6, "propose", "example", "The", "password=" + secret[4:], "opens", "it"),
        (6, "propose", "example", FACT, f"--check={secret}"),
        (0, "propose", "example", secret, "--check"),
        (6, "ask", "x", "--limit", secret),
        (7, "status", "--as", secret),
        (7, "--as", secret, "propose"),
        (2, "status", "--config", outside / "yaml/bad.yaml"),
        (6, "policy", "check", secret),
        (2, "policy", "check", outside / "rows/bad.jsonl"),
        *((6, "policy", "activate", outside / name) for name in ("inside", "broken", "named")),
        (6, "export", "--output", secret),
        (6, "demo", secret),
        (6, "key", "new", secret),
        (6, "init", "--admin", secret),
    ]
    for code, *words in lines:
        for ran in (world.kg(*words), world.kg("-H", *words)):
            assert (words, ran.exit, secret[4:] in repr(ran)) == (words, code, False)
    assert secret[4:].encode() not in world.stored_bytes()
    assert list(world.folder.rglob(f"*{secret}*")) == []


@pytest.mark.parametrize("flag", ["--config", "--trust", "--since"])
def test_a_secret_given_as_a_path_outside_the_gate_is_not_printed(world, flag):
    ran = world.kg("audit", "verify", flag, fake_secret())
    assert ran.exit and fake_secret()[4:] not in repr(ran)


def test_a_line_that_does_not_parse_is_recorded_and_points_to_the_help(world):
    ran = world.kg("propose", "example")
    assert (ran.exit, ran.stdout) == (2, "") and "kg propose --help" in ran.refusal["error"]
    entry = world.entries()[ran.refusal["audit_seq"]]
    assert (entry["operation"], entry["reasons"]) == ("propose", ["malformed"])


@pytest.mark.parametrize("content", [b"", b"[1]\n", b"{not json}\n", b"\xff\x00\xfe", None])
def test_a_bad_file_of_proposals_is_invalid_input(world, tmp_path, content):
    if content is not None:
        (tmp_path / "rows").write_bytes(content)
    ran = world.kg("policy", "check", tmp_path / "rows")
    assert ran.exit == 2 and ran.refusal["audit_seq"]


def test_every_command_shows_an_example():
    assert [path for path, each in commands() if f"kg {' '.join(path)}" not in each.help] == []
