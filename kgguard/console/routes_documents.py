"""The Documents pages."""

from kgguard.console._api import Json, Routes, Visit

ROUTES = Routes()

# The most that the gate allows. The page filters in the browser, so it asks for all that fits.
_ANSWER_CHARS = 2_000_000


@ROUTES.get("/api/documents")
def documents(visit: Visit) -> Json:
    query = visit.query
    return visit.guard.documents(
        [each for each in query.getlist("group") if each],
        document=query.get("document", ""),
        collection=query.get("collection", ""),
        max_chars=_ANSWER_CHARS,
    )
