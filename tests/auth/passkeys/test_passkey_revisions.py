"""In the console too, a revision that ends nothing is approved only knowingly."""

import pytest
from authenticator import ORIGIN

from kgguard.errors import InvalidInput


def test_a_passkey_signs_for_its_ending_nothing_only_if_asked_to(world, bo, passkey):
    made = world.ada.propose("example", "It is in Dublin.", operation="revise", supersedes="No.")
    proposal = made["proposed"]
    with pytest.raises(InvalidInput, match="ends none"):
        passkey.decide(bo, "approved", proposal)
    shown = {proposal: bo.review(proposal)["proposals"][0]["digest"]}
    ready = bo.prepare_decision("approved", proposal, shown=shown, origin=ORIGIN, ends_nothing=True)
    bo.decide(ready["ticket"], passkey.get(ready["options"]))
    assert world.ada.drain(apply=True)["ingested"] == 1
