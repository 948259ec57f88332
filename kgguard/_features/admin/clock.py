"""The log's time, which otherwise only moves forward."""

from kgguard._auth.passkeys.sessions import needs_key
from kgguard._features.shared.requests import Reason
from kgguard._kernel import Call, Outcome, Request, operation
from kgguard._store.log_time import RESET
from kgguard.audit._changes import EVERY_GROUP
from kgguard.audit._encoding import timestamp
from kgguard.errors import Denied


class _ResetClock(Request):
    reason: Reason


@operation("clock_reset", "roster", "admin", _ResetClock, grouping="log", exclusive=True)
def reset_clock(call: Call, request: _ResetClock) -> Outcome:
    """Set the log's time back to the clock's, after a wrong clock has moved it ahead.

    Tokens and future dates that lie between the two times are live again.
    """
    if not call.roster.holds(call.caller.name, "admin", EVERY_GROUP):
        raise Denied(
            "the log's time is that of every group; ask an admin of all groups", code="no_role"
        )
    if call.caller.auth == "passkey":
        raise needs_key(call.caller.name)
    was = timestamp(call.endings.now)
    reason = call.seal([("reason", "", request.reason.encode())])
    draft = call.draft(None, data={RESET: True, "was": was}, content=reason)
    return Outcome({"was": was}, [draft], lambda e: {"time": e[0].time, "audit_seq": e[0].seq})
