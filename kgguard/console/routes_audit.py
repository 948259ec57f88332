"""The investigating pages: facts, documents, the graph and the log."""

import json

from starlette.responses import Response

from kgguard.console._api import Json, Reply, Routes, Visit

ROUTES = Routes()

_PAGE = 50
_READS_LISTED = 100
_ANSWER_CHARS = 120_000
_FILTERS = ("principal", "action", "outcome", "since", "until")


def _given(visit: Visit, *names: str) -> Json:
    """Only these pass, so no address can name a file to write. The gate validates them."""
    groups = [each for each in visit.query.getlist("group") if each]
    named = {name: visit.query[name] for name in names if visit.query.get(name)}
    return {"groups": groups, **named}


@ROUTES.get("/api/search")
def _search(visit: Visit) -> Reply:
    options = _given(visit, "history", "as_of")
    return visit.guard.ask(visit.query.get("q", ""), limit=20, max_chars=_ANSWER_CHARS, **options)


@ROUTES.get("/api/entities")
def _entities(visit: Visit) -> Reply:
    return visit.guard.nodes(visit.query.get("q", ""), limit=12, **_given(visit))


@ROUTES.get("/api/facts/{uuid}")
def _fact(visit: Visit) -> Reply:
    return visit.guard.edge(visit.path["uuid"], max_chars=_ANSWER_CHARS)


@ROUTES.get("/api/facts/{uuid}/who")
def _who(visit: Visit) -> Reply:
    return visit.guard.who(visit.path["uuid"])


@ROUTES.get("/api/facts/{uuid}/exposure")
def _exposure(visit: Visit) -> Reply:
    found = visit.guard.exposure(visit.path["uuid"])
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
def _receipt(visit: Visit) -> Response:
    body = json.dumps(visit.guard.receipt(visit.path["uuid"]), indent=2) + "\n"
    headers = {"content-disposition": 'attachment; filename="receipt.json"'}
    return Response(body, media_type="application/json", headers=headers)


@ROUTES.get("/api/timeline")
def _timeline(visit: Visit) -> Reply:
    subject = visit.query.get("subject", "")
    return visit.guard.timeline(subject, max_chars=_ANSWER_CHARS, **_given(visit))


@ROUTES.get("/api/subgraph")
def _subgraph(visit: Visit) -> Reply:
    options = _given(visit, "depth", "as_of")
    return visit.guard.subgraph(visit.query.get("entity", ""), max_chars=_ANSWER_CHARS, **options)


@ROUTES.get("/api/audit/log")
def _log(visit: Visit) -> Reply:
    return visit.guard.audit_log(limit=_PAGE, **_given(visit, *_FILTERS, "before"))


@ROUTES.get("/api/audit/activity")
def _activity(visit: Visit) -> Reply:
    return visit.guard.activity(**_given(visit, *_FILTERS))


@ROUTES.get("/api/audit/principal")
def _principal(visit: Visit) -> Reply:
    listed = visit.guard.principal_list()["principals"]
    return {"found": next((p for p in listed if p["principal"] == visit.query.get("name")), None)}


@ROUTES.get("/api/audit/why/{seq}")
def _why(visit: Visit) -> Reply:
    return visit.guard.call("policy_explain", {"seq": visit.path["seq"]})


@ROUTES.get("/api/audit/trust")
def _trust(visit: Visit) -> Reply:
    return visit.guard.trust_root()


# The most that the gate allows. The page filters in the browser, so it asks for all that fits.
_DOCUMENT_CHARS = 2_000_000


@ROUTES.get("/api/documents")
def _documents(visit: Visit) -> Reply:
    options = _given(visit, "document", "collection")
    return visit.guard.documents(max_chars=_DOCUMENT_CHARS, **options)
