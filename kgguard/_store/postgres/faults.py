"""What PostgreSQL's errors mean for a caller. Their own words may quote a row or the URL."""

import psycopg

from kgguard.errors import KgguardError, LogUnwritable, Tampered

_DAMAGE = ("42P01", "42703", "42804", "42846", "42883", "42P10", "XX001", "XX002")
_LOST = "the connection was lost or timed out; work resumes when the server is back"
_BUSY = "another writer has held it too long; try again, or raise graph.writer_lock_timeout_seconds"
_BY_STATE = {
    "42501": "its user lacks a privilege; make that user the owner of ledger.schema_name",
    "25006": "it is read-only or a standby; point ledger.url at the primary",
    "53100": "its disk is full; free some space",
}
# A failure to connect has no SQLSTATE.
_BY_WORDS = {
    "authentication failed": "it refuses the user or the password; check ledger.url and "
    "ledger.password",
    "no password supplied": "it asks for a password; set ledger.password",
    "pg_hba.conf": "its pg_hba.conf does not admit this machine and user; add a line for them",
    "does not exist": "it has no such user or database, or a file that the URL names is missing; "
    "check ledger.url",
    "too many": "it has no connection to spare; lower ledger.connections, or raise its "
    "max_connections",
    "slots are reserved": "it has no connection to spare; lower ledger.connections",
    "certificate": "its TLS certificate is not trusted; check sslrootcert in ledger.url",
    "support SSL": "it offers no TLS, which ledger.url asks for; turn it on",
}


class Unreachable(LogUnwritable):
    """The connection is gone. A new one may do."""


class Busy(LogUnwritable):
    """A lock was not granted in time."""


def refusing(why: str, kind: type[LogUnwritable] = LogUnwritable) -> LogUnwritable:
    """The error for a call that did nothing, because of `why`."""
    return kind(f"nothing was done, since the log in PostgreSQL cannot be used: {why}")


def not_connected(error: Exception) -> LogUnwritable:
    """Why a connection could not be made, without quoting the URL."""
    if not isinstance(error, psycopg.OperationalError):
        return refusing("ledger.url is malformed; percent-encode any password in it")
    down = "the server does not answer; check ledger.url, or wait: work resumes when it is back"
    return refusing(next((why for words, why in _BY_WORDS.items() if words in str(error)), down))


def explain(error: psycopg.Error) -> KgguardError:
    """The error for a failed query, by its SQLSTATE."""
    state = error.sqlstate or ""
    if state in _DAMAGE:
        return Tampered(
            f"the ledger's tables in PostgreSQL are damaged ({type(error).__name__}); "
            "put back a good copy of them"
        )
    if state == "55P03":
        return refusing(_BUSY, Busy)
    if state in _BY_STATE:
        return refusing(_BY_STATE[state])
    if state[:2] in ("", "08", "57", "25"):
        return refusing(_LOST, Unreachable)
    return refusing(f"it reports {type(error).__name__} ({state}); see the server's own log")
