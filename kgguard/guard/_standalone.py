"""What is done with no workspace open: making one, examining one, and checking files."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from kgguard._keys.passphrases import Passphrases
from kgguard.config import Config, find_config, load_config
from kgguard.errors import KgguardError
from kgguard.guard._base import (
    AnyPath,
    Base,
    Groups,
    as_path,
    environment,
    given,
    host_only,
    results,
)


def client_config(config: AnyPath | Config | None, env: Mapping[str, str]) -> Config | None:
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


# The keywords that say how to reach keys and the workspace, and are no argument of an operation.
LOGIN_OPTIONS = ("passphrase", "env", "prompt", "use_only_key", "via")


class Standalone(Base):
    """The methods that are called on the class."""

    @staticmethod
    def init(
        config: AnyPath | None = None,
        *,
        admin: str,
        groups: Groups = (),
        name: str = "",
        profile: results.Profile | None = None,
        no_passphrase: bool = False,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
    ) -> results.Initialized:
        """Make the configuration if there is none, the ledger, and the admin's key.

        `admin` gets every role, and `name` is printed beside their signatures.
        """
        arguments = given(Standalone.init, locals(), "config", *LOGIN_OPTIONS)
        from kgguard._features.admin.new_workspace import create_workspace

        env = environment(env, passphrase)
        if client_config(config, env):
            raise host_only()
        made = create_workspace(as_path(config), arguments, env, Passphrases(env, prompt))
        return cast("results.Initialized", made)

    @staticmethod
    def key_new(
        principal: str,
        *,
        no_passphrase: bool = False,
        passphrase: str | None = None,
        env: Mapping[str, str] | None = None,
        prompt: Callable[[str], str] | None = None,
    ) -> results.NewKey:
        """Make a key of one's own in KGGUARD_HOME, for an admin to enrol."""
        from kgguard._features.admin.new_workspace import new_key

        env = environment(env, passphrase)
        arguments = {"principal": principal, "no_passphrase": no_passphrase}
        return cast("results.NewKey", new_key(arguments, env, Passphrases(env, prompt)))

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
    ) -> results.Diagnosis:
        """Report on a workspace, however broken. It needs no role, and records nothing."""
        env = environment(env, None)
        named = config if isinstance(config, Config) else as_path(config)
        if thin := client_config(named, env):
            from kgguard._client.diagnostics import doctor

            with cls(thin, env=env, prompt=prompt, use_only_key=True) as guard:
                assert guard._client is not None
                return cast("results.Diagnosis", doctor(guard._client, offline))
        from kgguard._features.maintenance.doctor.examine import examine

        return cast("results.Diagnosis", examine(named, env, offline))

    @staticmethod
    def agents_md() -> str:
        """Instructions for an agent's prompt, in Markdown. They hold nothing of any workspace."""
        from kgguard._features.read.agents_md import INSTRUCTIONS

        return INSTRUCTIONS

    @staticmethod
    def audit_check(file: AnyPath, *, trust: AnyPath | None) -> results.CheckedFile:
        """Check a receipt, snapshot, log or pack. Raises `Tampered` or `Unverifiable`."""
        from kgguard._features.evidence.offline import check_file

        return cast("results.CheckedFile", check_file(Path(file), as_path(trust)))
