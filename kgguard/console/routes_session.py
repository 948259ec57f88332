"""Signing in and out."""

from starlette.responses import Response

from kgguard.console._api import Json, Routes, Visit, json_response

ROUTES = Routes()


@ROUTES.get("/api/session")
def session(visit: Visit) -> Json:
    return {**visit.guard.whoami(), "idle_seconds": visit.console.sessions.idle_seconds}


@ROUTES.post("/api/logout")
def logout(visit: Visit) -> Response:
    console, response = visit.console, json_response({})
    console.sessions.end(visit.credentials)
    response.delete_cookie(console.cookie, httponly=True, samesite="strict", secure=console.is_tls)
    return response


@ROUTES.post("/api/login/options", is_open=True, body_bytes=1 << 10)
def login_options(visit: Visit) -> Json:
    return visit.guard.login_options(visit.console.origin)


@ROUTES.post("/api/login", is_open=True, body_bytes=1 << 15)
def login(visit: Visit) -> Response:
    body = visit.json("login")
    guard = visit.guard.with_passkey(body.get("ticket", ""), body.get("credential", {}))
    visit.console.sessions.end(visit.credentials)
    return visit.console.sign_in(guard, lambda key: json_response({"key": key}))
