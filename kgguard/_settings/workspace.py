"""The `graph`, `workspace` and `retention` sections."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from kgguard._limits import GROUPS
from kgguard._settings.base import AbsolutePath, Groups, Section, Timeout

_MOST_APPROVALS = 16


def _approvals(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,2}", str(value)) or not 1 <= int(str(value)) <= _MOST_APPROVALS:
        raise ValueError(
            f"should be a whole number from 1 to {_MOST_APPROVALS}, "
            "or a mapping from groups to such numbers"
        )
    return int(str(value))


def _quorum(value: object) -> int | dict[str, int]:
    # Checked before the union is, so that a mistake gives one message and not one per member.
    if isinstance(value, dict):
        return {group: _approvals(count) for group, count in value.items()}
    return _approvals(value)


def _group_count(names: tuple[str, ...]) -> tuple[str, ...]:
    if not 1 <= len(names) <= GROUPS:
        raise ValueError(f"should name from 1 to {GROUPS} groups")
    return names


class Graph(Section):
    """The groups, the workspace's folder, and time limits."""

    groups: Annotated[Groups, AfterValidator(_group_count)] = ("main",)
    workspace_dir: AbsolutePath
    query_timeout_seconds: Timeout = 30.0
    writer_lock_timeout_seconds: Timeout = 30.0
    ingest_max_attempts: int = Field(default=3, ge=1, le=10)
    ingest_retry_base_seconds: float = Field(default=1.0, ge=0, le=60)


class AutoApproveRule(Section):
    """Proposals of this type that meet the requirement are approved with no person."""

    fact_type: Literal["source-fact", "action-record", "live-finding"]
    require: Literal["source-link", "said"]


class Workspace(Section):
    """The rules for proposals and approvals. They take effect when an admin activates them."""

    profile: Literal["standard", "strict"] | None = None
    quorum: Annotated[int | dict[str, int], BeforeValidator(_quorum)] = 1
    allow_corrections: bool = False
    atomic_proposals: bool = True
    reject_similarity: float = Field(default=0.75, gt=0, le=1)
    require_source: bool = False
    auto_approve: tuple[AutoApproveRule, ...] = ()

    def quorum_for(self, group: str) -> int:
        """How many people must approve a proposal in `group`."""
        return self.quorum if isinstance(self.quorum, int) else self.quorum.get(group, 1)


Days = Annotated[int, Field(ge=0, le=100_000)]


class Retention(Section):
    """How many days a group's text is kept."""

    days: Days | None = None
    ended_days: Days | None = None
    query_days: Days | None = None
