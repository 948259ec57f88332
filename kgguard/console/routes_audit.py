"""The investigating pages: facts, the graph and the log."""

import json

from starlette.responses import Response

from kgguard.console._api import Json, Routes, Visit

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
def search(visit: Visit) -> Json:
    options = _given(visit, "history", "as_of")
    return visit.guard.ask(visit.query.get("q", ""), limit=20, max_chars=_ANSWER_CHARS, **options)


@ROUTES.get("/api/entities")
def entities(visit: Visit) -> Json:
    return visit.guard.nodes(visit.query.get("q", ""), limit=12, **_given(visit))


@ROUTES.get("/api/facts/{uuid}")
def fact(visit: Visit) -> Json:
    return visit.guard.edge(visit.path["uuid"], max_chars=_ANSWER_CHARS)


@ROUTES.get("/api/facts/{uuid}/who")
def who(visit: Visit) -> Json:
    return visit.guard.who(visit.path["uuid"])


@ROUTES.get("/api/facts/{uuid}/exposure")
def exposure(visit: Visit) -> Json:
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
def receipt(visit: Visit) -> Response:
    body = json.dumps(visit.guard.receipt(visit.path["uuid"]), indent=2) + "\n"
    headers = {"content-disposition": 'attachment; filename="receipt.json"'}
    return Response(body, media_type="application/json", headers=headers)


@ROUTES.get("/api/timeline")
def timeline(visit: Visit) -> Json:
    subject = visit.query.get("subject", "")
    return visit.guard.timeline(subject, max_chars=_ANSWER_CHARS, **_given(visit))


@ROUTES.get("/api/subgraph")
def subgraph(visit: Visit) -> Json:
    options = _given(visit, "depth", "as_of")
    return visit.guard.subgraph(visit.query.get("entity", ""), max_chars=_ANSWER_CHARS, **options)


@ROUTES.get("/api/audit/log")
def log(visit: Visit) -> Json:
    return visit.guard.audit_log(limit=_PAGE, **_given(visit, *_FILTERS, "before"))


@ROUTES.get("/api/audit/activity")
def activity(visit: Visit) -> Json:
    return visit.guard.activity(**_given(visit, *_FILTERS))


@ROUTES.get("/api/audit/principal")
def principal(visit: Visit) -> Json:
    listed = visit.guard.principal_list()["principals"]
    return {"found": next((p for p in listed if p["principal"] == visit.query.get("name")), None)}


@ROUTES.get("/api/audit/why/{seq}")
def why(visit: Visit) -> Json:
    return visit.guard.call("policy_explain", {"seq": visit.path["seq"]})


@ROUTES.get("/api/audit/trust")
def trust(visit: Visit) -> Json:
    return visit.guard.trust_root()
