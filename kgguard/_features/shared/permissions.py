"""The permissions that one feature asks about on behalf of another's operation.

A proposal shows similar facts only to a caller who may `ASK`, for example. Each is declared here,
and its operation is declared with it.
"""

from kgguard._kernel import Permission
from kgguard.audit._changes import Role

REVIEWERS: tuple[Role, ...] = ("approver", "operator")

ASK = Permission("ask", "read", ("reader",))
DUPLICATES = Permission("duplicates", "read", ("reader",))
PROPOSE = Permission("propose", "propose", ("proposer",))
RETIRE = Permission("retire", "propose", ("proposer",))
QUEUE = Permission("queue", "queue", REVIEWERS)
APPROVE = Permission("approve", "approve", ("approver",))
REJECT = Permission("reject", "reject", ("approver",))
APPLY = Permission("apply", "drain", ("operator",))
RESTORE = Permission("restore", "restore", ("operator",))
