"""Logs with a rollback that carries steps, made without kgguard's checks."""

import os

from audit.forger import Forger
from store.insider import _leaf, _tree, own_key

from kgguard._change_set import ChangeSet, Details, Ending
from kgguard._keys import key_files
from kgguard.audit._content import Content
from kgguard.audit._note import Checkpoint, VerifierKey

# Each is refused but the first. From `a fact` on, the admin signs too.
WAYS = (
    "honest",
    "no rollback",
    "the log's key",
    "a keyless operator",
    "another admin",
    "left out",
    "a fact",
    "one too many",
    "not marked",
    "half carried",
)


class Carrier(Forger):
    """Needs a world in which ada and bo are admins of every group, and one fact has landed."""

    def sign_as(self, vkey, key):
        self._vkey, self._sign = VerifierKey.parse(vkey), key.sign

    def _note(self):
        self.commit()
        tree = _tree(map(_leaf, self.entries))
        note = Checkpoint.signed(tree["size"], bytes.fromhex(tree["root"]), self._vkey, self._sign)
        return str(note)

    def go_back(self, how):
        """Returns the last step."""
        ada, first = own_key(self.world, "ada"), self.find("proposed")
        key = self._key if how == "no rollback" else key_files.generate(os.urandom)
        name = f"kgguard/{self.log}" + ("" if how == "no rollback" else "/0badc0de")
        self.sign_as(str(VerifierKey(name, key_files.public_bytes(key))), key)
        if how != "no rollback":
            carries = {"one too many": 1, "left out": 4}.get(how, 2)
            change = {"op": "rollback", "vkey": str(self._vkey), "abandons": [], "carries": carries}
            self.say("administered", "ada", ada, changes=[change])
        who = {
            "the log's key": ("ada", self.signer),
            "a keyless operator": ("local", None),
            "another admin": ("bo", own_key(self.world, "bo")),
        }.get(how, ("ada", ada))
        items = self.content[first["seq"]]
        if how != "a fact":
            uuid = next(each.id for each in items if each.kind == "entity_edge")
            change_set = ChangeSet(Details(fact_type="action-record"), (Ending(uuid=uuid),))
            items = list(Content.seal(change_set.encode(), os.urandom).items)
        marked = {} if how == "not marked" else {"carried": True}
        says = {"group": "example", "proposal": "proposal-0123456789ab", "kind": "retire"}
        content = _tree(each.leaf() for each in items)
        proposal = self.say(
            "proposed", *who, content=content, **says, **({} if how == "half carried" else marked)
        )
        self.content[proposal["seq"]] = items
        return self.step("applied", proposal, *who, **marked)
