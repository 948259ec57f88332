"""A running server shows that it is alive, so that its silence shows too."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from anchors.servers import configure, serving, wait_for, witness_vkey
from store.insider import Insider
from world import DENY_ALL

from kgguard.audit._encoding import timestamp
from kgguard.errors import InvalidInput


def beats(world, outcome="allow"):
    return [e for e in world.entries() if (e["operation"], e["outcome"]) == ("heartbeat", outcome)]


def serve(world):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return world.spawn("serve", **pipes)


def test_a_server_has_its_heartbeats_witnessed_and_says_when_it_stops(witnessed, litewitness):
    witnessed.activate(DENY_ALL)
    configure(witnessed, witnesses=[litewitness.setting], heartbeat_seconds=1)
    with serve(witnessed) as server:
        wait_for(lambda: beats(witnessed))
        assert (*server.communicate(), server.returncode) == (b"", b"", 0)
    *earlier, last = (each["data"] for each in beats(witnessed))
    assert last == {"every": 1, "server": earlier[0]["server"], "last": True}
    assert not any("last" in each for each in earlier)
    report = witnessed.ada.audit_verify()
    assert (report["assurance"], report["unwitnessed"], report["silences"]) == ("witnessed", 0, [])


def test_a_killed_server_leaves_a_silence(world, monkeypatch):
    configure(world, heartbeat_seconds=1)
    with serve(world) as server:
        wait_for(lambda: beats(world))
        server.kill()
    site, last = world.ada._workspace, beats(world)[-1]
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    monkeypatch.setattr(site, "sources", type(site.sources)(lambda: tomorrow, site.sources.random))
    silence = {"after_seq": last["seq"], "since": last["time"], "until": None}
    assert world.ada.audit_verify()["silences"] == [silence]
    assert not (world.workspace / "anchors").exists()


def test_a_failing_witness_is_recorded_and_stops_neither_beats_nor_answers(world, capsys, caplog):
    with serving(lambda request, body: (500, b"")) as url:
        configure(world, witnesses=[{"url": url, "vkey": witness_vkey("w")}], heartbeat_seconds=1)
        with world.local.heartbeats():
            wait_for(lambda: len(beats(world, "error")) >= 2)
            assert world.local.pending()
    assert beats(world)[-1]["data"]["last"]
    assert capsys.readouterr().out == "" and "HTTP 500" in caplog.text


@pytest.mark.parametrize("seconds", [0, 300])
def test_a_server_that_never_beat_writes_nothing(world, seconds):
    configure(world, heartbeat_seconds=seconds)
    before = world.entries()
    with world.local.heartbeats():
        pass
    assert world.entries() == before


def test_no_caller_can_ask_for_a_heartbeat(world):
    with pytest.raises(InvalidInput):
        world.ada.call("heartbeat")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a0 a5 a14 a20.", []),
        ("a0 a5 a16 a20.", [(5, 16)]),
        ("a0 a5. b90 b95.", []),
        ("a0 a5 b90 b95.", [(5, 90)]),
        ("a0 b1 b6 b11 b16. c90 c95.", []),
        ("a0 b1 b2. c90 c95.", [(2, 90)]),
        ("a0 a5", [(5, None)]),
    ],
    ids=["late", "missed", "stopped", "killed", "covered", "uncovered", "open"],
)
def test_a_silence_is_a_gap_in_which_a_beat_was_due_and_none_came(world, script, expected):
    """Each word is a server, the minute of its beat, and a full stop if that was its last."""
    start = datetime.now(UTC) - timedelta(days=1)

    def at(minute):
        return None if minute is None else timestamp(start + timedelta(minutes=int(minute)))

    writer = Insider(world)
    for word in script.split():
        data = {"every": 300, "server": word[0], **({"last": True} if "." in word else {})}
        writer.append(operation="heartbeat", time=at(word[1:].rstrip(".")), data=data)
    writer.commit()
    found = [(each["since"], each["until"]) for each in world.ada.audit_verify()["silences"]]
    assert found == [(at(since), at(until)) for since, until in expected]
