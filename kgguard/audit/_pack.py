"""An evidence pack: a report, and the proofs behind it (SPEC section 12)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import Field

from kgguard.audit import _merkle
from kgguard.audit._base import Count, Exact, Hash, Time
from kgguard.audit._documents import parse
from kgguard.audit._encoding import canonical
from kgguard.audit._entry import MAX_ENTRY_BYTES, Entry
from kgguard.audit._evidence import Evidence, Opened, Path, contradiction, hashes
from kgguard.audit._log_export import Reading
from kgguard.audit._note import Checkpoint
from kgguard.audit._pack_facts import FACT_LINE_BYTES, revealed
from kgguard.audit._trust import TrustRoot
from kgguard.errors import Tampered, Unverifiable

PACK_TYPE: Literal["kgguard/pack/v1"] = "kgguard/pack/v1"
REPORT, LOG, FACTS, PROOF = MEMBERS = ("report.html", "log.jsonl", "facts.jsonl", "proof.json")

# Gives a member's bytes in small pieces, inflating each only when it is asked for.
Read = Callable[[str], Iterable[bytes]]


class Member(Exact):
    """The length and hash of one file in a pack."""

    size: Count
    sha256: Hash


class Manifest(Exact):
    """What the log says of a pack, in each entry that issued it."""

    groups: Annotated[int, Field(ge=1, lt=2**53)]
    since: Time | None = None
    until: Time | None = None
    members: dict[str, Member]


class PackProof(Evidence):
    """`path` shows that the pack's log is a prefix of the one that issued it."""

    type: Literal["kgguard/pack/v1"]
    path: Path


def _proof(read: Read, archive_bytes: int) -> PackProof:
    data, limit = bytearray(), min((32 << 20) + 4 * archive_bytes, (4 << 20) + 128 * archive_bytes)
    for chunk in read(PROOF):
        data += chunk
        if len(data) > limit:
            raise Unverifiable(f"the pack's {PROOF} is far too large; get another copy of the pack")
    proof = parse(PackProof, PACK_TYPE, data.decode(errors="replace"), f"the pack's {PROOF}")
    if proof.encode() != data:
        raise Tampered(f"the pack's {PROOF} is not as it was written")
    return proof


def _manifest(issued: list[Entry]) -> Manifest:
    first = issued[0]
    try:
        spellings = {canonical((each.data or {}).get("pack")) for each in issued}
        manifest = Manifest.model_validate_json(spelling := spellings.pop())
    except ValueError:
        manifest = None
    if (
        manifest is None
        or spellings
        or manifest.encode() != spelling
        or manifest.members.keys() != {REPORT, LOG, FACTS}
        or len({each.group for each in issued} - {None}) != manifest.groups
        or any(each.group is None for each in issued)
        or {(e.operation, e.principal) for e in issued} != {("audit_report", first.principal)}
    ):
        raise Tampered("the log did not issue this pack", seq=first.seq)
    return manifest


def _bound(read: Read, name: str, manifest: Manifest) -> Iterator[bytes]:
    """Never inflates more than the log signed for, so a bomb costs no more than the real pack."""
    expected, digest, size = manifest.members[name], sha256(), 0
    for chunk in read(name):
        size += len(chunk)
        if size > expected.size:
            break
        digest.update(chunk)
        yield chunk
    if (size, digest.hexdigest()) != (expected.size, expected.sha256):
        raise Tampered(f"the pack's {name} is not the one that the log issued")


def _lines(chunks: Iterable[bytes], longest: int) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if max(map(len, (rest, *lines))) > longest:
            raise Tampered("a line in the pack is too long")
        yield from lines
    if rest:
        raise Tampered("a line in the pack is cut short")


def check_pack(read: Read, archive_bytes: int, trust: TrustRoot) -> dict[str, Any]:
    """The verdict on an evidence pack. Raises Tampered or Unverifiable."""
    # 1 and 2. The log issued it.
    proof = _proof(read, archive_bytes)
    opened = Opened(proof, trust)
    summary, issued, head = opened.close(), opened.issued, opened.checkpoint
    manifest = _manifest(issued)
    groups = list(dict.fromkeys(each.group for each in issued))
    # 3.
    for name in manifest.members:
        for _ in _bound(read, name, manifest):
            pass
    # 4. Its log is the start of the one that issued it.
    reading, applied, last_statement = Reading(), [], 0
    for seq, line in enumerate(_lines(_bound(read, LOG, manifest), MAX_ENTRY_BYTES)):
        with contradiction(f"entry {seq}", seq):
            entry = reading.add(line)
        if entry and entry.statement and entry.time < (manifest.until or "~"):
            last_statement = seq
            ours = entry.group in groups and entry.time >= (manifest.since or "")
            if ours and entry.meaning == "applied":
                applied.append((seq, entry.group or "", entry.said.change_set, entry.carried))
    size, root = reading.frontier.size, reading.frontier.root()
    with contradiction(f"the pack's {LOG}"):
        _merkle.check_consistency(size, root, head.size, head.root, hashes(proof.path))
        if size > issued[0].seq or reading.authority.now.hash != opened.authority.now.hash:
            raise ValueError("it does not end where the pack was issued")
    # 5 and 6. Each fact was approved, and the log lists it as served.
    listed, shown, facts = defaultdict(set), defaultdict(set), 0
    for each in issued:
        for uuid in each.ids or ():
            listed[each.group].add(uuid)
    with contradiction(f"the pack's {FACTS}"):
        for group, uuid in revealed(
            _lines(_bound(read, FACTS, manifest), FACT_LINE_BYTES), applied
        ):
            shown[group].add(uuid)
            facts += 1
        if shown != listed:
            raise ValueError("its facts are not those that the log lists")
    if not proof.witnessed or Checkpoint.parse(proof.witnessed.checkpoint).size <= last_statement:
        summary |= {"assurance": "local", "witnesses": []}
    return {
        **summary,
        "checked": "pack",
        "issued_by": issued[0].principal,
        "groups": groups,
        "since": manifest.since,
        "until": manifest.until,
        "facts": facts,
        "hidden": len(reading.hidden),
        "report_sha256": manifest.members[REPORT].sha256,
        "as_of": {"size": head.size, "time": issued[0].time},
    }
