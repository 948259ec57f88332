"""The review queue. Only a passkey, in the browser, signs a decision."""

from kgguard.console._api import Json, Routes, Visit

ROUTES = Routes()

_PAGE = 25


@ROUTES.get("/api/queue")
def queue(visit: Visit) -> Json:
    query = visit.query
    listed = visit.guard.queue(
        query.getlist("group"),
        approved=query.get("status") == "approved",
        limit=_PAGE,
        offset=query.get("offset", 0),
    )
    return {**listed, "limit": _PAGE}


@ROUTES.get("/api/review")
def review(visit: Visit) -> Json:
    return visit.guard.review(visit.query.getlist("id"))


@ROUTES.post("/api/decision/options")
def prepare(visit: Visit) -> Json:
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
def decide(visit: Visit) -> Json:
    body = visit.json("approve")
    return visit.guard.decide(body.get("ticket", ""), body.get("credential", {}))


@ROUTES.get("/api/drain")
def plan(visit: Visit) -> Json:
    return visit.guard.drain()


@ROUTES.post("/api/drain")
def drain(visit: Visit) -> Json:
    """Only what the page names: more may have been approved since it showed its plan."""
    ids = visit.json("drain").get("ids")
    if not isinstance(ids, list):
        visit.guard.refuse("drain", [], "name the proposals to apply under ids; reload the page")
    return visit.guard.drain(ids or [], apply=True)
