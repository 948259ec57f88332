"""What is done with no workspace open: making one, examining one, and checking files."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kgguard._keys.passphrases import Passphrases
from kgguard.config import Config, find_config, load_config
from kgguard.errors import KgguardError
from kgguard.guard._base import AnyPath, Json, Names, as_path
from kgguard.guard._opening import Opening, environment, host_only


def of_a_client(config: AnyPath | Config | None, env: Mapping[str, str]) -> Config | None:
    """The configuration, if it names a service. A faulty one is left for its user to report."""
    try:
        if not isinstance(config, Config):
            file = find_config(as_path(config), env)
            # A pipe can be read only once.
            if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on some bad paths)
                return None
            config = load_config(file, env)
    except KgguardError:
        return None
    return config if config.service.url else None


class Standalone(Opening):
    @staticmethod
    def init(
        config: AnyPath | None = None,
        *,
        admin: str,
        groups: Names = (),
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        **options: Any,
    ) -> Json:
        """Make the configuration if there is none, the ledger, and the admin's key."""
        from kgguard._features.admin.founding import found

        env = environment(env, passphrase)
        if of_a_client(config, env):
            raise host_only()
        arguments = {"admin": admin, "groups": groups, **options}
        return found(as_path(config), arguments, env, Passphrases(env, prompt))

    @staticmethod
    def key_new(
        principal: str,
        *,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
        **options: Any,
    ) -> Json:
        """Make a key of one's own in KGGUARD_HOME, for an admin to enrol."""
        from kgguard._features.admin.founding import new_key

        env = environment(env, passphrase)
        return new_key({"principal": principal, **options}, env, Passphrases(env, prompt))

    @staticmethod
    def screen(value: object) -> None:
        """Raise `CarriesSecret` if any text in the value holds one. It needs no workspace."""
        from kgguard._kernel.findings import refuse_secrets

        refuse_secrets(value)

    @classmethod
    def doctor(
        cls,
        config: AnyPath | Config | None = None,
        *,
        offline: bool = False,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
    ) -> Json:
        """Report on a workspace, however broken. It needs no role, and records nothing."""
        env = environment(env, None)
        named = config if isinstance(config, Config) else as_path(config)
        if thin := of_a_client(named, env):
            from kgguard._client.checkups import doctor

            with cls(thin, env=env, prompt=prompt, use_only_key=True) as guard:
                assert guard._client is not None
                return doctor(guard._client, offline)
        from kgguard._features.maintenance.doctor.examine import examine

        return examine(named, env, offline)

    @staticmethod
    def agents_md() -> str:
        """Instructions for an agent's prompt, in Markdown. They hold nothing of any workspace."""
        from kgguard._features.read.agents_md import INSTRUCTIONS

        return INSTRUCTIONS

    @staticmethod
    def audit_check(file: AnyPath, *, trust: AnyPath | None) -> Json:
        """Check a receipt, snapshot, log or pack. Raises `Tampered` or `Unverifiable`."""
        from kgguard._features.evidence.outside import check_file

        return check_file(Path(file), as_path(trust))
