"""Logging in with a passkey, and signing with one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from kgguard.guard._base import Json, Names
from kgguard.guard._opening import Opening


class Passkeys(Opening):
    def login_options(self, origin: str) -> Json:
        """`{"ticket", "options"}` for `navigator.credentials.get`. It needs no caller.

        `origin` is the page's, such as `http://localhost:8123`; an IP address will not do.
        Every ticket lasts five minutes and is used once; after that, the code is `ticket_expired`.
        """
        from kgguard._auth.passkeys.sessions import login_options

        return login_options(self._workspace, self._refusals, origin)

    def with_passkey(self, ticket: str, credential: Json) -> Self:
        """This workspace for the person whose passkey answered `login_options`.

        `credential` is the answer's `toJSON()`. The roster is checked on every call, and what
        needs their own key is refused as `needs_key`. It closes with this guard.
        """
        from kgguard._auth.passkeys.sessions import log_in

        return self._through(log_in(self._workspace, self._refusals, ticket, credential))

    def anonymous(self) -> Self:
        """This workspace for nobody: every call is refused as `unauthenticated`, on the record.

        Past a minute's first few, refusals are counted in one entry, and have no `audit_seq`.
        """
        from kgguard._auth.passkeys.sessions import PasskeyAuthenticator

        nobody = PasskeyAuthenticator(self._workspace, self._refusals, None)
        return self._through(replace(self._gate, authenticator=nobody))

    def passkey_request(self, ticket: str, credential: Json, label: str = "") -> Json:
        """Ask, under one's own key, for a new passkey: `{"request", "fingerprint"}`."""
        from kgguard._features.admin.passkeys import ASK

        return self._gate.run(ASK, {"ticket": ticket, "credential": credential, "label": label})

    def prepare_decision(
        self,
        meaning: str,
        ids: Names,
        *,
        shown: Mapping[str, str],
        reason: str = "",
        origin: str,
        ends_nothing: bool = False,
    ) -> Json:
        """`{"ticket", "options"}` for `navigator.credentials.get`: one touch signs all the IDs.

        `meaning` is `approved`, `rejected`, or for one ID at a time `applied`. `shown` maps each
        ID to the `digest` that `review` gave. Besides the codes of `approve` and `reject`, a
        refusal may be `changed`, `no_passkey` or `nothing_to_sign`.
        """
        from kgguard._features.review.passkey_signing import prepare

        arguments = {"ids": ids, "shown": shown, "reason": reason, "origin": origin}
        return prepare(self._gate, {"meaning": meaning, "ends_nothing": ends_nothing, **arguments})

    def decide(self, ticket: str, credential: Json) -> Json:
        """Check a prepared decision again and record it. Returns what `approve` or `reject` does.

        On the codes `try_again` and `ticket_expired`, prepare it afresh.
        """
        from kgguard._features.review.passkey_signing import decide

        return decide(self._gate, {"ticket": ticket, "credential": credential})
