"""Which arguments name a file on the client's machine, and what is carried for each.

Both ends go by this table. A service refuses any other path, and a client reads and writes
nothing else, whatever it is asked.
"""

from dataclasses import dataclass
from typing import Literal

from kgguard._limits import CHECK_FILE_BYTES, SMALL_FILE_BYTES, SNAPSHOT_BYTES


@dataclass(frozen=True)
class Carried:
    """`reads` and `writes` are endings to the path; "" is the file itself."""

    what: str = "the file"
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    # Of all that is read for the argument.
    most_bytes: int = SMALL_FILE_BYTES
    folder: Literal["documents", "rego"] | None = None


_OUTPUT = Carried(writes=("",))
_KEY = {"public_key": Carried("the public key", ("",))}
_REGO = {"folder": Carried("the policy file", ("",), (), 64 * SMALL_FILE_BYTES, "rego")}

# Outputs come in this order, so a cursor never passes entries that have not arrived.
CARRIED: dict[str, dict[str, Carried]] = {
    "policy_check": {"file": Carried("the file of proposals", ("",), (), CHECK_FILE_BYTES)},
    "export": {"output": Carried(writes=("", ".proof"))},
    "restore": {
        "file": Carried("the snapshot", ("", ".proof"), (".approved.jsonl",), 2 * SNAPSHOT_BYTES),
        "review_decisions": Carried("the review's decisions", ("",), (), SNAPSHOT_BYTES),
        "approved_output": _OUTPUT,
    },
    "ingest": {
        "file": Carried("the input", ("",), (), SNAPSHOT_BYTES, "documents"),
        "review_output": Carried(writes=("", ".review.jsonl")),
    },
    "audit_export": {"output": _OUTPUT, "cursor": Carried("the cursor", ("",), ("",))},
    "trust_add": {"file": Carried("the trust root", ("",))},
    **dict.fromkeys(("principal_add", "key_recover", "key_rotate"), _KEY),
    **dict.fromkeys(("policy_activate", "policy_replay", "policy_test"), _REGO),
    **{
        name: {"output": _OUTPUT}
        for name in ("checkpoint", "trust_root", "receipt", "audit_report", "backup")
    },
}

# They work on the service's own files, key or servers, or belong to its console or a migration.
HOST_ONLY = ("go_back", "log_key_passphrase", "migrate", "passkey_options", "ledger_move")


def is_host_only(operation: str) -> bool:
    return operation.startswith(HOST_ONLY)
