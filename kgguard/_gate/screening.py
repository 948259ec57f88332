"""Step 3, detect, for any value: whether it carries a secret."""

from kgguard._gate.findings import NOTHING, Findings, refusal
from kgguard._policy.secrets import scan, scan_value


def secrets_in(value: object) -> Findings:
    found = scan(value) if isinstance(value, str) else scan_value(value)
    return Findings(found.secrets, found.flags) if found.secrets or found.flags else NOTHING


def refuse_secrets(value: object) -> None:
    """For the few places where there is no log to record the refusal in."""
    if (found := secrets_in(value)).secrets:
        raise refusal(("secret",), found)
