"""A service that is slow to answer, as when it first compiles its policy, says "wait" meanwhile."""

from kgguard._client.link import Link


def test_a_login_that_is_asked_for_after_a_wait_is_still_given(world, serve, monkeypatch):
    desk, exchange, held, delayed = serve().desk(), Link.exchange, [], []

    def slow(link, body):
        if held:
            return held.pop()
        reply, data = exchange(link, body)
        if "login" not in reply:
            return reply, data
        held.append((reply, data))
        delayed.append(reply)
        return {"ask": "wait", "ticket": "unused", "progress": None}, b""

    monkeypatch.setattr(Link, "exchange", slow)
    assert desk.ada.pending() == {"pending": []}
    assert delayed and world.entries()[-1]["principal"] == "ada"
