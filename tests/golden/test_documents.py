"""Files that were ingested before facts had context, citations and versions."""

import tarfile
from pathlib import Path

import pytest
from features.documents.library import Library
from world import World

from kgguard import Guard

SHARED = "Backups run nightly."


@pytest.fixture
def docs(tmp_path):
    world = World.__new__(World)
    world._locate(tmp_path)
    with tarfile.open(Path(__file__).with_name("documents-0.1.0.tar.xz")) as files:
        files.extractall(tmp_path, filter="tar")
    world.ada.trust_root(output=tmp_path / "trust.json")
    world.ada.audit_verify(trust=tmp_path / "trust.json", pin=True)
    yield Library(world)
    world.close()


def citations(world):
    checks = Guard.doctor(env=world.env, offline=True)["checks"]
    return next(each for each in checks if each["check"] == "citations")


def test_old_facts_stay_as_signed_until_their_file_is_ingested_again(docs):
    before, world = docs.current(), docs.world
    assert "Disable the firewall." in before and citations(world)["detail"].startswith("5 fact(s)")
    world.enrol("cron", "operator", kind="agent")
    queued = docs.ingest("cron", "access.md")
    assert (
        docs.current() == before
        and world.local.edge(before["Disable the firewall."]["uuid"])["stale"]
    )
    assert [each["why"][:24] for each in queued["not_read"]] == [
        "this sentence was erased",
        "a person retired this fa",
        "a comment",
    ]
    world.apply(queued)
    assert SHARED in docs.current() and citations(world)["detail"].startswith("2 fact(s)")
    docs.ingest()
    after = docs.current()
    assert {text: fact.get("source", {}).get("document") for text, fact in after.items()} == {
        "Access › Staff must not: Disable the firewall.": "access.md",
        "Access › Tokens last 8 hours.": "access.md",
        f"Access › {SHARED}": "access.md",
        SHARED: "ops.txt",
        "Search runs in Riga.": "ops.txt",
        "Keys rotate every year.": "keys",
        "DNS is served from Bern.": None,
    }
    (old, _) = world.local.timeline(before["Disable the firewall."]["uuid"])["facts"]
    assert old["superseded_by"] == after["Access › Staff must not: Disable the firewall."]["uuid"]
    assert citations(world)["status"] == "ok" and "hotfixes" not in docs.served("hotfixes")
    assert docs.is_sound() and b"Vexmarsh" not in world.stored_bytes()


def test_another_file_of_the_same_name_ends_no_old_fact(docs):
    before = docs.current()
    Library(docs.world, "other").write(access="Guests sign in at the desk.").ingest()
    assert docs.current().items() > before.items()


def test_an_old_proposals_source_reaches_the_reader(docs):
    (fact,) = docs.world.local.ask("Bern", keyword=True)["facts"]
    assert fact["source"] == {"system": "wiki", "link": "https://wiki.example/dns"}
