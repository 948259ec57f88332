"""A thin client signs the applications and the rejections that its own call names."""

import json

import pytest
from features.documents.ingest.test_refusals import review, statuses
from service.test_dishonest_service import altering

from kgguard.audit._encoding import canonical
from kgguard.errors import Denied


def lying(monkeypatch, meaning, /, **lie):
    def alter(reply, data):
        if reply.get("ask") == "sign" and json.loads(data)["meaning"] == meaning:
            return reply, canonical({**json.loads(data), **lie})
        return None

    return altering(monkeypatch, alter)


def test_a_drain_with_ids_signs_for_no_other_proposal(world, serve, monkeypatch):
    desk = serve().desk()
    wanted, other = (desk.local.propose("example", f"Queue {n} is up.")["proposed"] for n in "AB")
    desk.ada.approve([wanted, other])
    with monkeypatch.context() as patch:
        given = lying(patch, "applied", proposal=other)
        with pytest.raises(Denied, match="another proposal"):
            desk.ada.drain(wanted, apply=True)
    assert given == []
    assert [row["id"] for row in desk.ada.drain(wanted, apply=True)["landed"]] == [wanted]


def test_a_promotion_rejects_what_the_callers_decisions_refuse_and_no_more(
    world, serve, monkeypatch
):
    promotion = review(world)
    other = world.local.propose("example", "Mail is slow.")["proposed"]
    world.close()
    desk = serve().desk()
    for lie in ({"proposal": other}, {"meaning": "approved"}):
        with monkeypatch.context() as patch, pytest.raises(Denied, match="another proposal"):
            lying(patch, "rejected", **lie)
            desk.ada.restore(**promotion)
    done = desk.ada.restore(**promotion)
    assert (done["applied"], statuses(done)) == (True, ["rejected"])
