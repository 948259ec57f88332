"""Which groups a call is about, and whether the caller's roles reach them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from kgguard._gate.registry import Operation
from kgguard._limits import GROUPS
from kgguard.audit._changes import EVERY_GROUP, LOCAL, Role
from kgguard.audit._roster import Roster
from kgguard.errors import Denied, InvalidInput


@dataclass(frozen=True)
class Reach:
    """A principal's roles, in the groups that are both activated and still configured."""

    name: str
    roles: Mapping[str, frozenset[Role]]
    # An admin of every group stays one when none is left, to activate those that replace them.
    always: frozenset[Role] = frozenset()

    @classmethod
    def of(cls, roster: Roster, configured: Sequence[str], name: str) -> "Reach":
        principal = roster.active(name)
        groups = [group for group in configured if group in roster.settings.quorum]
        if principal is None:
            return cls(name, dict.fromkeys(groups, frozenset()))
        always = principal.grants.get(EVERY_GROUP, frozenset()) & frozenset[Role](["admin"])
        return cls(name, {group: principal.roles(group) for group in groups}, always)

    def reading(self, groups: frozenset[str]) -> "Reach":
        """Only the reader role, and only in these groups."""
        reader = frozenset[Role](["reader"])
        kept = {g: held & reader if g in groups else frozenset() for g, held in self.roles.items()}
        return Reach(self.name, kept)

    def roles_in(self, group: str | None) -> frozenset[Role]:
        if group is None:
            return self.always.union(*self.roles.values())
        return self.roles.get(group, frozenset())

    def own(self, needs: Sequence[Role]) -> tuple[str, ...]:
        return tuple(group for group, roles in self.roles.items() if roles.intersection(needs))

    def lacking(self, needs: Sequence[Role], named: Sequence[str]) -> Denied | None:
        """The denial that the caller's roles alone would bring, if any.

        To someone who lacks any group, an unknown group must look like a forbidden one.
        """
        own = self.own(needs)
        beyond = [group for group in named if group not in own]
        if own and (not beyond or len(own) == len(self.roles)):
            return None
        if not named and self.always.intersection(needs):
            return None
        known = next((group for group in beyond if self.roles.get(group)), None)
        where = known or ("that group" if beyond else "any group")
        fix = "name another principal with --as"
        # Anyone on the machine is `local`, so we do not advise giving it more than it starts with.
        if self.name != LOCAL or needs[0] in ("reader", "proposer"):
            fix += (
                f", or have an admin run `kg principal add {self.name} --role {needs[0]} "
                f"--group {known or 'GROUP'}`"
            )
        lacks = f"{self.name} lacks the {' or '.join(needs)} role in {where}"
        return Denied(f"{lacks}; {fix}", code="no_role")

    def require_known(self, named: Sequence[str], configured: Sequence[str]) -> None:
        for group in named:
            if group not in self.roles:
                cause = (
                    f"the group {group} is configured but not active"
                    if group in configured
                    else "that group is not configured; use one of "
                    f"{', '.join(self.roles)}, or add it to graph.groups"
                )
                raise InvalidInput(
                    f"{cause}, and have an admin run `kg policy activate`", code="unknown_group"
                )


def named_groups(operation: Operation, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    """Read before validation, since a denial outranks a malformed argument."""
    value = arguments.get(operation.group_argument) if operation.scope == "groups" else None
    values = islice(value, GROUPS) if isinstance(value, list | tuple | set | frozenset) else [value]
    return tuple(dict.fromkeys(each for each in values if isinstance(each, str)))
