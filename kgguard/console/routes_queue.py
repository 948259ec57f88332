"""The review queue. Only a passkey, in the browser, signs a decision."""

from kgguard.console._api import Json, Reply, Routes, Visit

ROUTES = Routes()

_PAGE = 25


@ROUTES.get("/api/queue")
def _queue(visit: Visit) -> Reply:
    query = visit.query
    # The offset is still text. The gate validates it.
    page: Json = {"limit": _PAGE, "offset": query.get("offset", 0)}
    approved = query.get("status") == "approved"
    return {**visit.guard.queue(query.getlist("group"), approved=approved, **page), "limit": _PAGE}


@ROUTES.get("/api/review")
def _review(visit: Visit) -> Reply:
    return visit.guard.review(visit.query.getlist("id"))


@ROUTES.post("/api/decision/options")
def _prepare(visit: Visit) -> Reply:
    body = visit.json("approve")
    return visit.guard.prepare_decision(
        body.get("meaning", ""),
        body.get("ids", ()),
        shown=body.get("shown", {}),
        reason=body.get("reason", ""),
        ends_nothing=body.get("ends_nothing", False),
        origin=visit.console.origin,
    )


@ROUTES.post("/api/decision")
def _decide(visit: Visit) -> Reply:
    body = visit.json("approve")
    return visit.guard.decide(body.get("ticket", ""), body.get("credential", {}))


@ROUTES.get("/api/drain")
def _plan(visit: Visit) -> Reply:
    return visit.guard.drain()


@ROUTES.post("/api/drain")
def _drain(visit: Visit) -> Reply:
    """Only what the page names: more may have been approved since it showed its plan."""
    ids = visit.json("drain").get("ids")
    if not isinstance(ids, list):
        visit.guard.refuse("drain", [], "name the proposals to apply under ids; reload the page")
    return visit.guard.drain(ids, apply=True)
