"""Making a workspace. Entry 0 names the log's key, the first policy and the first admin."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from kgguard._files import private_dir, shown, write_private
from kgguard._gate.engines import publish
from kgguard._gate.identity import os_user
from kgguard._gate.new_keys import NewKey, make_key
from kgguard._gate.passphrases import Passphrases
from kgguard._gate.policies import activation, settings_of
from kgguard._gate.principals import PrintedName
from kgguard._gate.registry import Json
from kgguard._gate.requests import Groups, Request
from kgguard._gate.scope import closing_notices
from kgguard._gate.screening import refuse_secrets
from kgguard._gate.site import REAL_SOURCES, Site
from kgguard._gate.token_config import first_enrolment
from kgguard._policy.shipped import default_policy
from kgguard._store import database, key_files
from kgguard._store.append import Draft
from kgguard._store.keyring import Keyring, home_folder
from kgguard._validation import describe_validation
from kgguard.audit._amend import origin
from kgguard.audit._base import PrincipalName, Tree
from kgguard.audit._changes import EVERY_GROUP, LOCAL, ROLES, Change, Enrol, SetGrants, SetLogKey
from kgguard.audit._content import Content
from kgguard.audit._encoding import timestamp
from kgguard.audit._entry import NO_HASH, Statement
from kgguard.audit._merkle import EMPTY_ROOT
from kgguard.audit._note import VerifierKey
from kgguard.config import find_config, load_config, starter_config
from kgguard.errors import InvalidInput


class Init(Request):
    admin: PrincipalName
    groups: Groups = ()
    name: PrintedName = ""
    profile: Literal["standard", "strict"] | None = None
    no_passphrase: bool = False


class OwnKey(Request):
    principal: PrincipalName
    no_passphrase: bool = False


def _screened(model: type[Init] | type[OwnKey], arguments: Json) -> Any:
    """There is no log yet to record a refusal in, but the order of refusals is the same."""
    refuse_secrets(list(arguments.values()))
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        raise InvalidInput(describe_validation(error)) from None


def _own_key(env: Mapping[str, str], passphrases: Passphrases, name: str, bare: bool) -> NewKey:
    keyring = Keyring(home_folder(env))
    return make_key(keyring, None if bare else passphrases, REAL_SOURCES.random, name, "self")


def new_key(arguments: Json, env: Mapping[str, str], passphrases: Passphrases) -> Json:
    request: OwnKey = _screened(OwnKey, arguments)
    made = _own_key(env, passphrases, request.principal, request.no_passphrase)
    path = made.save()
    return {
        "principal": request.principal,
        "public_key": made.key.public,
        "public_key_file": str(path),
        "key_file": str(path.with_suffix(".key")),
    }


def found(
    config_path: Path | None, arguments: Json, env: Mapping[str, str], passphrases: Passphrases
) -> Json:
    request: Init = _screened(Init, arguments)
    if request.admin.lower() == LOCAL:
        raise InvalidInput(f"{LOCAL} is the name for unauthenticated callers; choose another")
    path = find_config(config_path, env)
    fresh = not path.exists()
    if fresh and not request.groups:
        raise InvalidInput("name at least one group with --group")
    if fresh:
        starter = starter_config(list(dict.fromkeys(request.groups)), request.profile or "standard")
        private_dir(path.parent)
        write_private(path, starter.encode())
    try:
        site = Site(load_config(path, env), env, passphrases)
        _check_site(site, request)
        made = _own_key(env, passphrases, request.admin, request.no_passphrase)
    except BaseException:
        if fresh:
            path.unlink()
        raise
    private_dir(site.workspace)
    with site.lock("change"):
        _check_site(site, request)
        return _write(site, request, made)


def _check_site(site: Site, request: Init) -> None:
    config = site.config
    site.require_supported()
    if site.ledger.path.exists():
        raise InvalidInput(
            f"{shown(site.workspace)} already holds a ledger, which init never replaces; use it, "
            "or run init in another folder",
            code="already_initialised",
        )
    if config.ledger.provider != "sqlite" and site.ledger.storage.exists():
        raise InvalidInput(
            "PostgreSQL already holds a ledger, which init never replaces; use it, or name "
            "another ledger.schema_name",
            code="already_initialised",
        )
    if (site.workspace / database.ELSEWHERE).exists():
        raise InvalidInput(
            f"{shown(site.workspace)} holds the key of a ledger in PostgreSQL, which init never "
            "replaces; check the ledger section, or run init in another folder",
            code="already_initialised",
        )
    if site.home.resolve().is_relative_to(site.workspace.resolve()):
        raise InvalidInput("KGGUARD_HOME is inside the workspace; set it to a folder outside")
    if request.groups and not set(request.groups) <= set(config.graph.groups):
        raise InvalidInput(
            f"{shown(config.path)} does not list those groups; add them to graph.groups"
        )
    if request.profile and config.workspace.profile not in (None, request.profile):
        raise InvalidInput(f"{shown(config.path)} names another profile; change workspace.profile")


def _write(site: Site, request: Init, made: NewKey) -> Json:
    random, admin, name = site.sources.random, request.admin, request.name or request.admin
    log, log_key = random(16).hex(), key_files.generate(random)
    settings = settings_of(site.config, request.profile or "standard")
    activate, modules = activation(default_policy(), settings)
    changes: list[Change] = [
        SetLogKey(
            op="log_key", vkey=str(VerifierKey(origin(log), key_files.public_bytes(log_key)))
        ),
        activate,
        Enrol(op="enrol", principal=admin, kind="human", name=name, key=made.key),
        SetGrants(op="grants", principal=admin, grants={EVERY_GROUP: ROLES}),
        Enrol(op="enrol", principal=LOCAL, kind="local", name=LOCAL),
    ]
    if settings.profile == "standard":
        groups = request.groups or site.config.graph.groups
        changes.append(
            SetGrants(
                op="grants", principal=LOCAL, grants=dict.fromkeys(groups, ("reader", "proposer"))
            )
        )
    tokens = first_enrolment(site.config, admin, random)
    changes += tokens.changes
    content = Content.seal([*modules, *tokens.items], random)
    statement = Statement(
        type="kgguard/statement/v1",
        log=log,
        meaning="administered",
        principal=admin,
        name=name,
        time=timestamp(site.sources.now()),
        roster=NO_HASH,
        policy=activate.policy.digest(),
        checkpoint=Tree(size=0, root=EMPTY_ROOT.hex()),
        content=content.tree,
        changes=tuple(changes),
    )
    genesis = Draft(
        principal=admin,
        auth="key",
        os_user=os_user(),
        via="init",
        action="init",
        operation="init",
        content=content,
        statement=statement,
        signature=made.signer.sign(statement.encode()),
    )
    # The ledger comes last, so that a workspace which has one has all that it needs.
    key_file = made.save().with_suffix(".key")
    site.log_key.create(log_key)
    head = site.ledger.create(genesis, lambda h: site.pin.pin(h.authority.trust_root(), h.note))
    warnings = [*closing_notices(None, head.authority.now, admin), *publish(site)]
    return {
        "config": str(site.config.path),
        "workspace": str(site.workspace),
        "log": log,
        "vkey": str(head.authority.now.log_key),
        "profile": settings.profile,
        "groups": list(settings.quorum),
        "admin": admin,
        "key_file": str(key_file),
        **({"tokens": tokens.report} if tokens.report else {}),
        **({"warnings": warnings} if warnings else {}),
    }
