"""Publishing the newest checkpoint to every destination in the configuration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from kgguard._anchors.files import folders, keep
from kgguard._anchors.witness import Overtaken, SignatureLine, cosign
from kgguard._settings.sections import Audit, Witness
from kgguard._store.ledger import LedgerReader
from kgguard._store.view import Head
from kgguard.audit._note import Checkpoint
from kgguard.errors import KgguardError

_ROUNDS = 8


@dataclass
class Published:
    """The checkpoint with its cosignatures, where it was written, and what failed."""

    checkpoint: Checkpoint
    failures: list[KgguardError]
    stamped: datetime | None = None
    files: list[Path] = field(default_factory=list)


def publish(audit: Audit, ledger: LedgerReader, workspace: Path) -> Published:
    """One destination's failure does not stop the others."""
    head, answers = _witnessed(audit, ledger)
    lines = [each for each in answers if isinstance(each, tuple)]
    checkpoint = replace(head.checkpoint, signatures=(*head.checkpoint.signatures, *lines))
    done = Published(checkpoint, [each for each in answers if isinstance(each, KgguardError)])
    token, authority = None, audit.timestamp
    if authority.url and authority.certificate:
        from kgguard._anchors.timestamp import stamp

        try:
            note = str(checkpoint).encode()
            token, done.stamped = stamp(
                authority.url, authority.certificate, note, audit.timeout_seconds
            )
        except KgguardError as error:
            done.failures.append(error)
    for folder in folders(audit, workspace, head.authority.now.log):
        try:
            done.files.append(keep(folder, checkpoint, token))
        except KgguardError as error:
            done.failures.append(error)
    return done


def _witnessed(
    audit: Audit, ledger: LedgerReader
) -> tuple[Head, list[SignatureLine | KgguardError]]:
    """The newest head, and each witness's answer about it. All must sign the same one."""
    answers: dict[Witness, SignatureLine | KgguardError] = {}

    def ask(witness: Witness) -> SignatureLine | KgguardError:
        earlier = answers.get(witness)
        if isinstance(earlier, KgguardError) and not isinstance(earlier, Overtaken):
            return earlier
        try:
            return cosign(witness, head, ledger, audit.timeout_seconds)
        except KgguardError as error:
            return error

    with ThreadPoolExecutor(len(audit.witnesses) or 1) as pool:
        for _ in range(_ROUNDS):
            with ledger.view() as view:
                head = view.head
            answers = dict(zip(audit.witnesses, pool.map(ask, audit.witnesses), strict=True))
            if not any(isinstance(each, Overtaken) for each in answers.values()):
                break
    return head, list(answers.values())
