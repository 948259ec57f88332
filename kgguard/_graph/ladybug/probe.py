"""Recovers and reads a graph file that is not as we left it, in a process of its own.

Ladybug's pages have no checksums, and a corrupt one can crash whatever process reads it.
"""

import contextlib
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

from kgguard._graph.damage import OUT_OF_MEMORY, ProjectionDamaged, damaged
from kgguard._graph.ladybug import schema
from kgguard._graph.ladybug.session import NAME, Session, opened, stored_bytes, too_slow
from kgguard.errors import Failed, KgguardError, TimedOut

_STARTED = b"started\n"
_SPARE_MEMORY = 3 << 30


def probe(path: Path, deadline: float) -> str:
    """The file's position, once every column of it has been read without harm."""
    seconds = max(deadline - time.monotonic(), 0)
    command = [sys.executable, "-P", "-m", __name__, str(path), str(seconds)]
    try:
        child = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        raise too_slow() from None
    if not child.stdout.startswith(_STARTED):
        raise Failed(
            "the graph could not be checked, because Python could not start with kgguard and "
            "ladybug; install kgguard again",
            code="projection_unavailable",
        )
    if child.returncode != 0:
        raise damaged(NAME)
    answer = json.loads(child.stdout.splitlines()[-1])
    if "position" in answer:
        return str(answer["position"])
    if answer["code"] == TimedOut.default_code:
        raise too_slow()
    # A corrupt length asks for absurd memory. If memory is truly short, the rebuild says so.
    if answer["code"] in (ProjectionDamaged.default_code, OUT_OF_MEMORY):
        raise damaged(NAME)
    raise Failed(answer["error"], code=answer["code"])


def _read_everything(session: Session) -> None:
    for table, columns in schema.NODE_COLUMNS.items():
        session.run(f"MATCH (n:{table}) RETURN {_digests(columns)}")
    for table, columns in schema.LINK_COLUMNS.items():
        for link in (f"-[n:{table}]->", f"<-[n:{table}]-"):
            session.run(f"MATCH (a){link}(b) RETURN {_digests(columns) or 'count(b.uuid)'}")


def _digests(columns: dict[str, str]) -> str:
    return ", ".join(f"max(hash(n.{name}))" for name in columns)


def _limit_harm(path: Path) -> None:
    """No core file, which would hold the graph's text, and no eating the machine's memory."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cap = _SPARE_MEMORY + 4 * stored_bytes(path)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > cap:
        with contextlib.suppress(ValueError):  # macOS refuses
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def _main(path: Path, seconds: float) -> None:
    import ladybug  # noqa: F401 (a failure to import must not look like damage)

    _limit_harm(path)
    print(_STARTED.decode(), end="", flush=True)
    try:
        # Only a writer can finish a checkpoint or drop the torn end of the log. Nothing in that
        # end was reflected in a position.
        wait_until = time.monotonic() + seconds
        with opened(path, writable=True, wait_until=wait_until, torn_log_ok=True) as session:
            if session.tables():
                _read_everything(session)
            session.run("CHECKPOINT")
            answer = {"position": session.position()}
    except KgguardError as error:
        answer = {"error": str(error), "code": error.code}
    print(json.dumps(answer))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), float(sys.argv[2]))
