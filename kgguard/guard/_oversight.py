"""Auditing the log, and administering its roster, keys and policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kgguard.guard._base import AnyPath, Commands, Json, Names, as_path


class Oversight(Commands):
    def whoami(self) -> Json:
        """`{"principal", "name", "kind", "auth", "roles": {group: [role]}, "has_passkey"}`."""
        return self.call("whoami")

    def passkey_options(self, origin: str) -> Json:
        """`{"ticket", "options"}` for `navigator.credentials.create`."""
        return self.call("passkey_options", {"origin": origin})

    def passkey_list(self) -> Json:
        """`{"passkeys", "requests"}`: one's own, or for an admin of every group, everyone's.

        Each has `id`, `fingerprint` (the same), `principal`, `label`, `rp_id`, `algorithm` and
        `time`. A passkey also has `seq` and `added_by`, and a request its number, `request`.
        """
        return self.call("passkey_list")

    def passkey_add(self, request: int) -> Json:
        return self.call("passkey_add", {"request": request})

    def passkey_revoke(self, id: str) -> Json:
        return self.call("passkey_revoke", {"id": id})

    def audit_log(self, groups: Names = (), **options: Any) -> Json:
        return self.call("audit_log", {"groups": groups, **options})

    def clock_reset(self, *, reason: str) -> Json:
        """Set the log's time to this clock's, after a wrong clock has moved it ahead."""
        return self.call("clock_reset", {"reason": reason})

    def who(self, uuid: str) -> Json:
        return self.call("who", {"uuid": uuid})

    def checkpoint(self, *, output: AnyPath | None = None) -> Json:
        return self.call("checkpoint", {"output": as_path(output)})

    def trust_root(self, *, output: AnyPath | None = None) -> Json:
        return self.call("trust_root", {"output": as_path(output)})

    def witness(self) -> Json:
        return self.call("witness")

    def principal_add(
        self, principal: str, *, roles: Sequence[str], groups: Names, **options: Any
    ) -> Json:
        arguments = {"principal": principal, "roles": roles, "groups": groups, **options}
        return self.call("principal_add", arguments)

    def principal_revoke(self, principal: str, **options: Any) -> Json:
        return self.call("principal_revoke", {"principal": principal, **options})

    def principal_list(self) -> Json:
        return self.call("principal_list")

    def token_create(self, principal: str, **options: Any) -> Json:
        return self.call("token_create", {"principal": principal, **options})

    def token_revoke(self, target: str) -> Json:
        """`target` is a token's ID, or a principal's name for all of theirs."""
        return self.call("token_revoke", {"target": target})

    def token_list(self) -> Json:
        return self.call("token_list")

    def key_recover(self, principal: str, **options: Any) -> Json:
        return self.call("key_recover", {"principal": principal, **options})

    def policy_check(self, file: AnyPath | None = None, **options: Any) -> Json:
        return self.call("policy_check", {"file": as_path(file), **options})

    def policy_show(self) -> Json:
        return self.call("policy_show")

    def policy_activate(self, folder: AnyPath | None = None, *, default: bool = False) -> Json:
        return self.call("policy_activate", {"folder": as_path(folder), "default": default})

    def receipt(self, uuid: str, *, output: AnyPath | None = None) -> Json:
        """With no `output`, returns the receipt itself."""
        return self.call("receipt", {"uuid": uuid, "output": as_path(output)})

    def audit_export(self, output: AnyPath, **options: Any) -> Json:
        return self.call("audit_export", {"output": Path(output), **options})

    def audit_report(self, output: AnyPath, **options: Any) -> Json:
        return self.call("audit_report", {"output": Path(output), **options})

    def drift(self) -> Json:
        return self.call("drift")

    def rebuild(self, *, apply: bool = False) -> Json:
        return self.call("rebuild", {"apply": apply})

    def backup(self, output: AnyPath) -> Json:
        return self.call("backup", {"output": Path(output)})

    def key_rotate(self, *, log: bool = False, **options: Any) -> Json:
        return self.call("log_key_rotate" if log else "key_rotate", options)

    def key_passphrase(self, *, log: bool = False, **options: Any) -> Json:
        return self.call("log_key_passphrase" if log else "key_passphrase", options)

    def trust_add(self, file: AnyPath) -> Json:
        return self.call("trust_add", {"file": Path(file)})

    def trust_remove(self, log: str) -> Json:
        return self.call("trust_remove", {"log": log})

    def trust_list(self) -> Json:
        return self.call("trust_list")

    def exposure(self, uuid: str) -> Json:
        return self.call("exposure", {"uuid": uuid})

    def hold_add(self, group: str, *, reason: str, edge: str | None = None) -> Json:
        return self.call("hold_add", {"group": group, "reason": reason, "edge": edge})

    def hold_release(self, group: str, *, reason: str, edge: str | None = None) -> Json:
        return self.call("hold_release", {"group": group, "reason": reason, "edge": edge})

    def hold_list(self, groups: Names = ()) -> Json:
        return self.call("hold_list", {"groups": groups})

    def usage(self, groups: Names = (), **options: Any) -> Json:
        return self.call("usage", {"groups": groups, **options})

    def activity(self, groups: Names = (), **options: Any) -> Json:
        return self.call("activity", {"groups": groups, **options})

    def health(self, groups: Names = ()) -> Json:
        return self.call("health", {"groups": groups})

    def health_verify(self) -> Json:
        """Verify the whole ledger, and record the verdict for `health`. It returns any verdict."""
        return self.call("health_verify")

    def denials(self, groups: Names = (), **options: Any) -> Json:
        return self.call("denials", {"groups": groups, **options})

    def unused_grants(self, groups: Names = (), **options: Any) -> Json:
        return self.call("unused_grants", {"groups": groups, **options})

    def signed(self, principal: str, **options: Any) -> Json:
        return self.call("signed", {"principal": principal, **options})

    def policy_explain(self, seq: int) -> Json:
        return self.call("policy_explain", {"seq": seq})

    def policy_replay(self, folder: AnyPath, **options: Any) -> Json:
        return self.call("policy_replay", {"folder": Path(folder), **options})

    def policy_test(self, folder: AnyPath | None = None) -> Json:
        return self.call("policy_test", {"folder": as_path(folder)})
