"""The investigating pages: facts, documents, the graph and the log."""

import json

from starlette.responses import Response

from kgguard.console._api import ApiRequest, Json, Reply, Routes

ROUTES = Routes()

_PAGE = 50
_READS_LISTED = 100
_ANSWER_CHARS = 120_000
_FILTERS = ("principal", "action", "outcome", "since", "until")


def _given(request: ApiRequest, *names: str) -> Json:
    """Only these pass, so no address can name a file to write. The gate validates them."""
    groups = [each for each in request.query.getlist("group") if each]
    named = {name: request.query[name] for name in names if request.query.get(name)}
    return {"groups": groups, **named}


@ROUTES.get("/api/search")
def _search(request: ApiRequest) -> Reply:
    options = _given(request, "history", "as_of")
    return request.guard.ask(
        request.query.get("q", ""), limit=20, max_chars=_ANSWER_CHARS, **options
    )


@ROUTES.get("/api/entities")
def _entities(request: ApiRequest) -> Reply:
    return request.guard.nodes(request.query.get("q", ""), limit=12, **_given(request))


@ROUTES.get("/api/facts/{uuid}")
def _fact(request: ApiRequest) -> Reply:
    return request.guard.edge(request.path["uuid"], max_chars=_ANSWER_CHARS)


@ROUTES.get("/api/facts/{uuid}/who")
def _who(request: ApiRequest) -> Reply:
    return request.guard.who(request.path["uuid"])


@ROUTES.get("/api/facts/{uuid}/exposure")
def _exposure(request: ApiRequest) -> Reply:
    found = request.guard.exposure(request.path["uuid"])
    readers: dict[str, Json] = {}
    for read in found["reads"]:
        count = readers.get(read["principal"], {}).get("reads", 0)
        readers[read["principal"]] = {**read, "reads": count + 1}
    return {
        "readers": sorted(readers.values(), key=lambda each: -each["seq"]),
        "reads": found["reads"][-_READS_LISTED:][::-1],
        "total": len(found["reads"]),
        "reviewers": sorted({each["principal"] for each in found["reviews"]}),
    }


@ROUTES.get("/api/facts/{uuid}/receipt")
def _receipt(request: ApiRequest) -> Response:
    body = json.dumps(request.guard.receipt(request.path["uuid"]), indent=2) + "\n"
    headers = {"content-disposition": 'attachment; filename="receipt.json"'}
    return Response(body, media_type="application/json", headers=headers)


@ROUTES.get("/api/timeline")
def _timeline(request: ApiRequest) -> Reply:
    subject = request.query.get("subject", "")
    return request.guard.timeline(subject, max_chars=_ANSWER_CHARS, **_given(request))


@ROUTES.get("/api/subgraph")
def _subgraph(request: ApiRequest) -> Reply:
    options = _given(request, "depth", "as_of")
    return request.guard.subgraph(
        request.query.get("entity", ""), max_chars=_ANSWER_CHARS, **options
    )


@ROUTES.get("/api/audit/log")
def _log(request: ApiRequest) -> Reply:
    return request.guard.audit_log(limit=_PAGE, **_given(request, *_FILTERS, "before"))


@ROUTES.get("/api/audit/activity")
def _activity(request: ApiRequest) -> Reply:
    return request.guard.activity(**_given(request, *_FILTERS))


@ROUTES.get("/api/audit/principal")
def _principal(request: ApiRequest) -> Reply:
    listed = request.guard.principal_list()["principals"]
    return {"found": next((p for p in listed if p["principal"] == request.query.get("name")), None)}


@ROUTES.get("/api/audit/why/{seq}")
def _why(request: ApiRequest) -> Reply:
    return request.guard.call("policy_explain", {"seq": request.path["seq"]})


@ROUTES.get("/api/audit/trust")
def _trust(request: ApiRequest) -> Reply:
    return request.guard.trust_root()


# The most that the gate allows. The page filters in the browser, so it asks for all that fits.
_DOCUMENT_CHARS = 2_000_000


@ROUTES.get("/api/documents")
def _documents(request: ApiRequest) -> Reply:
    options = _given(request, "document", "collection")
    return request.guard.documents(max_chars=_DOCUMENT_CHARS, **options)
