"""Approval by a rule that an admin has activated, in place of a person's signature."""

from kgguard._change_set import Details
from kgguard._kernel.findings import Findings
from kgguard.audit._changes import Rule, Settings
from kgguard.audit._entry import ProposalKind


def meets(rule: Rule, details: Details) -> bool:
    """Whether the proposal has the type and the evidence that the rule asks for."""
    evidence = details.said if rule.require == "said" else details.source and details.link
    overrules = details.supersedes or details.supersedes_rejection or details.migrated
    return rule.fact_type == details.fact_type and bool(evidence) and not overrules


def approving_rule(
    settings: Settings, group: str, kind: ProposalKind, details: Details, findings: Findings
) -> Rule | None:
    """What may be a credential, or goes against a rejection, always waits for a person."""
    doubtful = findings.corrections or "possible_credential" in findings.flags
    if kind != "assert" or settings.quorum[group] != 1 or doubtful:
        return None
    return next((rule for rule in settings.auto_approve or () if meets(rule, details)), None)


def rule_name(rule: Rule) -> str:
    """The rule as `decided_by` shows it."""
    return f"rule:{rule.fact_type}/{rule.require}"
