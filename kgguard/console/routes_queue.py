"""The review queue. Only a passkey, in the browser, signs a decision."""

from kgguard.console._api import ApiRequest, Json, Reply, Routes

ROUTES = Routes()

_PAGE = 25


@ROUTES.get("/api/queue")
def _queue(request: ApiRequest) -> Reply:
    query = request.query
    # The offset is still text. The gate validates it.
    page: Json = {"limit": _PAGE, "offset": query.get("offset", 0)}
    approved = query.get("status") == "approved"
    return {
        **request.guard.queue(query.getlist("group"), approved=approved, **page),
        "limit": _PAGE,
    }


@ROUTES.get("/api/review")
def _review(request: ApiRequest) -> Reply:
    return request.guard.review(request.query.getlist("id"))


@ROUTES.post("/api/decision/options")
def _prepare(request: ApiRequest) -> Reply:
    body = request.json("approve")
    return request.guard.prepare_decision(
        body.get("meaning", ""),
        body.get("ids", ()),
        shown=body.get("shown", {}),
        reason=body.get("reason", ""),
        ends_nothing=body.get("ends_nothing", False),
        origin=request.console.origin,
    )


@ROUTES.post("/api/decision")
def _decide(request: ApiRequest) -> Reply:
    body = request.json("approve")
    return request.guard.decide(body.get("ticket", ""), body.get("credential", {}))


@ROUTES.get("/api/drain")
def _plan(request: ApiRequest) -> Reply:
    return request.guard.drain()


@ROUTES.post("/api/drain")
def _drain(request: ApiRequest) -> Reply:
    """Only what the page names: more may have been approved since it showed its plan."""
    ids = request.json("drain").get("ids")
    if not isinstance(ids, list):
        request.guard.refuse("drain", [], "name the proposals to apply under ids; reload the page")
    return request.guard.drain(ids, apply=True)
