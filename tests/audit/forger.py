"""Proofs put together by an insider, who holds the log's key and skips kgguard's checks."""

import json
from hashlib import sha256

from store.insider import Insider, own_key, stranger

from kgguard.audit import _merkle
from kgguard.audit._encoding import canonical


def _path(leaves, index):
    if len(leaves) == 1:
        return []
    split = 1 << (len(leaves) - 1).bit_length() - 1
    left, right = leaves[:split], leaves[split:]
    near, far, index = (left, right, index) if index < split else (right, left, index - split)
    return [*_path(near, index), _merkle.build(far)[0].hex()]


def _signer(entry):
    said = {key: entry["statement"][key] for key in ("principal", "name", "meaning", "time")}
    who = {"kind": "human", "key_made_by": "self"}
    who = {"kind": "local"} if entry["principal"] == "local" else who
    return {**said, "seq": entry["seq"], "signed": "signature" in entry, **who}


class Forger(Insider):
    def __init__(self, world):
        super().__init__(world)
        self.world = world

    def _note(self):
        self.commit()
        return self.world.sql("SELECT * FROM head")[0][1]

    def evidence(self, issued, *applied):
        note = self._note()
        leaves = [_merkle.leaf_hash(canonical(entry)) for entry in self.entries]
        seqs = {issued["seq"], *(seq for each in applied for seq in (each["seq"], *each["basis"]))}
        shown = [
            {"seq": seq, "body": canonical(entry).decode(), "path": _path(leaves, seq)}
            for seq, entry in enumerate(self.entries)
            if seq in seqs or "changes" in entry.get("statement", {})
        ]
        return {"log": self.log, "checkpoint": note, "issued": [issued["seq"]], "entries": shown}

    def receipt(self, applied):
        proposal, *approvals = (self.entries[seq] for seq in applied["basis"])
        items = self.content[proposal["seq"]]
        index, item = next(each for each in enumerate(items) if each[1].kind == "entity_edge")
        data = {"status": "current", "applied": applied["seq"]}
        issued = self.append(operation="receipt", group=applied["group"], ids=[item.id], data=data)
        return {
            "type": "kgguard/receipt/v1",
            "fact": json.loads(item.body)["fact"],
            "uuid": item.id,
            "group": applied["group"],
            "status": "current",
            "as_of": {"size": len(self.entries), "time": issued["time"]},
            "proposal": proposal["statement"]["proposal"],
            "proposer": _signer(proposal),
            "approvals": [_signer(each) for each in approvals],
            "applied_by": _signer(applied),
            "policy": applied["policy"],
            "independence": "two-person" if "signature" in proposal else "unverified",
            "record": {
                "applied": applied["seq"],
                "index": index,
                "salt": item.salt.hex(),
                "body": item.body.decode(),
                "path": _path([each.leaf() for each in items], index),
            },
            **self.evidence(issued, applied),
        }

    def snapshot(self, applied):
        """A snapshot of one change set, and its proof."""
        details, *records = self.content[applied["basis"][0]]
        header = canonical({"kind": "export", "format_version": 1, "groups": [applied["group"]]})
        data = b"".join(line + b"\n" for line in (header, *(each.body for each in records)))
        items = [{"kind": each.kind, "id": each.id, "salt": each.salt.hex()} for each in records]
        change_set = {"applied": applied["seq"], "items": [details.leaf().hex(), *items]}
        return data, self.proof(data, [change_set])

    def proof(self, data, change_sets):
        applied = [self.entries[each["applied"]] for each in change_sets]
        file = {"file": sha256(data).hexdigest()}
        issued = self.append(operation="export", group=applied[0]["group"], data=file)
        evidence = self.evidence(issued, *applied)
        return {"type": "kgguard/snapshot-proof/v1", "change_sets": change_sets, **evidence}

    def exported_log(self):
        issued = self.append(operation="audit_export", data={"whole": True})["seq"]
        header = {"type": "kgguard/log/v1", "log": self.log, "issued": issued}
        lines = [{**header, "checkpoint": self._note()}, *self.entries]
        return b"".join(canonical(line) + b"\n" for line in lines)

    def land(self, how):
        """Apply the waiting proposal. Only the way called `honest` has an approver's consent."""
        proposal = self.find("proposed", self.world.waiting["proposed"])
        bo = own_key(self.world, "bo")

        def approve(name="bo", signer=bo, **says):
            return [self.step("approved", proposal, name, signer, **says)]

        def enrolled():
            mal = stranger()
            key = {"public": mal.public, "made_by": "self", "protection": "none"}
            changes = [
                {"op": "enrol", "principal": "mal", "kind": "human", "name": "mal", "key": key},
                {"op": "grants", "principal": "mal", "grants": {"*": ["approver"]}},
            ]
            self.say("administered", "ada", self.signer, changes=changes)
            return approve("mal", mal)

        def revoked():
            changes = [{"op": "revoke", "principal": "bo"}]
            self.say("administered", "ada", own_key(self.world, "ada"), changes=changes)

        def reworded():
            approvals = approve()
            self.reword(proposal, "Narwhal", "Forged")
            return approvals

        approvals = {
            "honest": approve,
            "no_approval": list,
            "unsigned": lambda: approve(signer=None),
            "log_key": lambda: approve(signer=self.signer),
            "by_local": lambda: approve("local", None),
            "other_log": lambda: approve(log="5" * 32),
            "other_group": lambda: approve("ada", own_key(self.world, "ada"), group="finance"),
            "other_proposal": lambda: [self.find("approved")],
            "rejection": lambda: [self.step("rejected", proposal, "bo", bo)],
            "counted_twice": lambda: approve() * 2,
            "enrolled": enrolled,
            "revoked_before": lambda: revoked() or approve(),
            "revoked_after": lambda: (approve(), revoked())[0],
            "reworded": reworded,
        }[how]()
        return self.step("applied", proposal, "local", approvals=approvals)


FORGERIES = (
    *("no_approval", "unsigned", "log_key", "by_local", "other_log", "other_group"),
    *("other_proposal", "rejection", "counted_twice", "enrolled", "revoked_before"),
    *("revoked_after", "reworded"),
)
