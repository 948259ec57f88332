"""The precondition of operations that write to the graph."""

from kgguard._kernel import Call, Request
from kgguard._projections.projections import projections_of


def require_embedder(call: Call, request: Request) -> None:
    """Refuse a write that could be committed but not embedded. A mere step has no `apply`."""
    apply = getattr(request, "apply", None)
    if apply is False:
        return
    projections = projections_of(call.workspace)
    if call.operation.action != "rebuild":
        projections.require_same_embedder(call.groups)
    if apply:
        projections.require_live_embedder()
