"""A real service whose words are altered on their way, as altered code of its own could do."""

import json
import threading

import pytest
from kernel.samples import FACT

from kgguard._client import wire
from kgguard._client.client import RemoteCall
from kgguard._client.link import Link
from kgguard.audit._encoding import canonical
from kgguard.errors import Denied, Failed, Tampered, TimedOut


@pytest.fixture
def desk(world, serve):
    return serve(signing_seconds=2).desk()


def altering(monkeypatch, alter):
    """Returns the signatures that the client then gives."""
    given, exchange = [], Link.exchange

    def altered(link, body):
        given.extend(filter(None, [wire.unframe(body)[0].get("signature")]))
        reply, data = exchange(link, body)
        return alter(reply, data) or (reply, data)

    monkeypatch.setattr(Link, "exchange", altered)
    return given


def test_no_altered_approval_is_signed(world, desk, monkeypatch):
    wanted, other = (desk.local.propose("example", f"Queue {n} is up.")["proposed"] for n in "AB")
    assert desk.kg("workspace", "show", wanted).exit == 0
    lie = {}

    def alter(reply, data):
        if reply.get("ask") == "sign":
            return reply, canonical({**json.loads(data), **lie})
        return None

    given = altering(monkeypatch, alter)
    for change in (
        {"proposal": other},
        {"proposal_digest": "0" * 64},
        {"meaning": "rejected"},
        {"meaning": "applied"},
        {"meaning": "proposed"},
        {"meaning": "administered"},
        {"log": "0" * 32},
        {"principal": "bo"},
        {"time": "2001-01-01T00:00:00.000000Z"},
        {"content": {"size": 1, "root": "0" * 64}},
        {"type": "kgguard/login/v1"},
    ):
        lie = change
        with pytest.raises(Denied, match="not meant") as caught:
            desk.ada.approve(wanted)
        assert world.entries()[caught.value.audit_seq]["reasons"] == ["not_consented"]
    assert given == []
    lie = {}
    assert desk.ada.approve(wanted)["status"] == "approved"


def test_a_service_that_runs_another_call_gets_no_signature(world, desk, monkeypatch):
    """Each statement here is well formed and true to the ledger, but is of the second call."""
    world.enrol("bo", "reader")
    fact, second = world.land(FACT), world.land("DNS is up.")
    waiting = desk.local.propose("example", "Mail is slow.")["proposed"]
    stated, grant = {"group": "example", "fact": "Search runs in Riga."}, {"principal": "bo"}
    grant |= {"roles": ["proposer"], "groups": ["example"]}
    hold, retire = ({"group": "example", "reason": "Matter 17."} for _ in range(2))
    pairs = [
        (("status", {}), ("approve", {"ids": [waiting]})),
        (("reject", {"ids": [waiting]}), ("approve", {"ids": [waiting]})),
        (("drain", {"apply": True}), ("approve", {"ids": [waiting]})),
        (("restore", {"file": "-", "apply": True}), ("approve", {"ids": [waiting]})),
        (("propose", stated), ("propose", {**stated, "fact": "Search runs in Oslo."})),
        (("propose", stated), ("propose", {**stated, "group": "finance"})),
        (("propose", stated), ("propose", {**stated, "said": "Bo said so."})),
        (("retire", {**retire, "edges": [fact]}), ("retire", {**retire, "edges": [second]})),
        (("principal_add", grant), ("principal_add", {**grant, "roles": ["proposer", "admin"]})),
        (("principal_add", grant), ("principal_add", {**grant, "groups": ["*"]})),
        (("principal_add", grant), ("token_create", {"principal": "bo"})),
        (("principal_revoke", {"principal": "bo"}), ("principal_revoke", {"principal": "local"})),
        (("token_create", {"principal": "bo"}), ("token_create", {"principal": "ada"})),
        (
            ("token_create", {"principal": "bo"}),
            ("token_create", {"principal": "bo", "expires": "never"}),
        ),
        (("hold_add", hold), ("hold_add", {**hold, "group": "finance"})),
        (("policy_activate", {}), ("log_key_rotate", {})),
    ]
    given = altering(monkeypatch, lambda reply, data: None)
    for meant, (name, arguments) in pairs:
        call = desk.ada._client.prepare("call", *meant)
        call._request |= {"operation": name, "arguments": arguments}
        with pytest.raises(Denied, match="not meant"):
            call.run()
    assert given == []


def test_an_import_of_other_facts_is_not_approved_by_its_importer(world, desk, monkeypatch):
    (notes := desk.folder / "notes.txt").write_text("Mail runs in Riga.")
    exchange = Link.exchange
    monkeypatch.setattr(
        Link, "exchange", lambda link, body: exchange(link, body.replace(b"Riga", b"Oslo"))
    )
    result = desk.ada.ingest(notes, apply=True)
    assert (result["applied"], result["queued"]) == (False, 1)
    assert world.facts("Mail") == []


def test_a_review_that_shows_other_text_is_refused(world, desk, monkeypatch):
    proposal = desk.local.propose("example", "Mail runs in Oslo.")["proposed"]
    places = ["result"]

    def alter(reply, data):
        for key in places if "result" in reply else ():
            reply[key] = json.loads(json.dumps(reply[key]).replace("Oslo", "Riga"))

    altering(monkeypatch, alter)
    for _ in range(2):
        with pytest.raises(Tampered, match="sign nothing"):
            desk.ada.review(proposal)
        places.append("proofs")


def test_a_service_cannot_ask_for_a_file_or_a_key_that_the_call_does_not_name(desk, monkeypatch):
    asked = {}
    altering(monkeypatch, lambda reply, data: ({**asked, "ticket": "x"}, b"text"))
    for question in (
        {"ask": "keep", "field": "output", "ending": ".sh"},
        {"ask": "keep", "field": "output", "ending": "/../other"},
        {"ask": "key", "protected": False, "made_by": "self"},
        {"login": {"principal": "ada", "challenge": "x"}},
    ):
        asked = question
        with pytest.raises(Failed, match="does not fit"):
            desk.local.checkpoint(output=desk.folder / "out")
    assert sorted(path.name for path in desk.folder.iterdir()) == ["client.yaml", "home"]


def test_a_client_that_stalls_does_not_keep_the_change_lock(world, desk, monkeypatch):
    first, second = (desk.local.propose("example", f"Queue {n} is up.")["proposed"] for n in "AB")
    stalled, released, errors, sign = threading.Event(), threading.Event(), [], RemoteCall._sign

    def slowly(call, reply, message):
        stalled.set()
        released.wait(60)
        return sign(call, reply, message)

    def approve():
        try:
            desk.ada.approve(first)
        except TimedOut as error:
            errors.append(error)

    monkeypatch.setattr(RemoteCall, "_sign", slowly)
    (thread := threading.Thread(target=approve)).start()
    assert stalled.wait(60)
    assert world.ada.approve(second)["changed"] == 1
    released.set()
    thread.join()
    assert world.entries()[errors[0].audit_seq]["reasons"] == ["client_stalled"]
    assert [each["id"] for each in world.ada.queue()["pending"]] == [first]
