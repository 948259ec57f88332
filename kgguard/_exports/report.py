"""The printable report in an evidence pack."""

from collections import Counter
from collections.abc import Iterator

from kgguard._exports import report_roster
from kgguard._exports.findings import Applied, ApprovedFact, Findings
from kgguard._exports.page import Html, document, join, noted, table, tag
from kgguard._exports.report_roster import named, when
from kgguard.audit._application import SignerSummary
from kgguard.audit._encoding import timestamp

_INDEPENDENCE = {
    "two-person": "the proposer and an approver signed with different keys, and no admin made an "
    "approver's key",
    "single-person": "one person signed their own import",
    "rule": "a rule that an admin activated approved it, and no person did",
    "unverified": "the proposer had no key, or an admin made an approver's key",
}
_LIMITS = (
    "Other groups. Their entries are in the pack only as hashes. The roster's whole history is "
    "in it, since signatures cannot be checked without it.",
    "Queries, reasons, provenance, erased text, or the text of proposals that were not applied. "
    "A fact that was applied outside the period is named only by its ID.",
    "That a fact is true, or that a key was in its owner's hands.",
    "Reads that went around kgguard, or what a reader did with an answer.",
    "That times are right. They are the server's and the signers' own, in UTC.",
    "Anything after it was issued. A later erasure does not reach this file.",
)


def _period(found: Findings) -> str:
    start = f"{when(found.since)} UTC" if found.since else "the start of the log"
    end = found.until if found.until and found.until < found.issued else None
    return f"From {start} until " + (f"{when(end)} UTC" if end else "this report")


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())


def _summary(found: Findings) -> Iterator[Html]:
    name = found.authority.now.principals[found.issuer].name
    proof = "not authenticated" if found.auth == "none" else f"authenticated by {found.auth}"
    about = {
        "Groups": ", ".join(found.groups),
        "Period": _period(found),
        "Issued": f"{when(found.issued)} UTC",
        "Issued by": join([named(name, found.issuer), f", {proof}"]),
        "Log": tag("code", found.authority.now.log),
    }
    yield tag("h1", "Audit report")
    yield tag("dl", *(join([tag("dt", key), tag("dd", value)]) for key, value in about.items()))
    yield tag("h2", "Summary")
    figures = {
        "log entries": found.outcomes.total(),
        "facts approved": found.independence.total(),
        "facts retired": len(found.endings),
        "facts erased": sum(len(each.facts) for each in found.erasures),
        "proposals rejected": found.steps["rejected"],
        "reads": sum(each.count for each in found.reads.values()),
        "denials": found.outcomes["deny"],
        "errors": found.outcomes["error"],
    }
    yield tag("div", *(tag("div", tag("b", n), k) for k, n in figures.items()), style="figures")
    if found.independence:
        yield tag("p", f"Facts by independence: {_counted(found.independence)}.")
    yield tag(
        "p",
        "This page proves nothing alone. Check the pack that it came in with ",
        tag("code", "kg audit check PACK --trust TRUST"),
        ".",
    )


def _signer(signer: SignerSummary) -> Html:
    note = [when(signer.time), *([] if signer.signed else ["unsigned"])]
    return noted(named(signer.name, signer.principal), join(note, "<br>"))


def _signers(by: Applied) -> tuple[object, ...]:
    said = by.signatures
    rule = said.rule and f"Rule: {said.rule.fact_type} with {said.rule.require}"
    if said.independence == "carried":
        rule = "Made again by the admin who went back to a backup"
    weak = said.independence != "two-person"
    return (
        _signer(said.proposer),
        rule or join(map(_signer, said.approvals)),
        noted(by.entry.principal, when(by.entry.time), Html("<br>"), f"entry {by.entry.seq}"),
        tag("strong", said.independence) if weak else said.independence,
    )


_SIGNERS = {"Proposed": 15, "Approved": 15, "Applied": 15, "Independence": 16}


def _fact(fact: ApprovedFact) -> tuple[object, ...]:
    notes = [fact.by.entry.group, fact.by.entry.said.kind, fact.status]
    text = tag("em", "Its text was erased.") if fact.status == "erased" else fact.text
    about = (tag("code", fact.uuid), Html("<br>"), ", ".join(filter(None, notes)))
    return (noted(text, *about), *_signers(fact.by))


def _facts(found: Findings) -> Iterator[Html]:
    yield tag("h2", "Facts approved")
    yield tag("p", "Each fact that took effect in the period, word for word.", style="lead")
    yield from table({"Fact": 39, **_SIGNERS}, map(_fact, found.facts()))
    for level, meaning in _INDEPENDENCE.items():
        if level in found.independence:
            yield tag("small", tag("b", level), f": {meaning}.")


def _endings(found: Findings) -> Iterator[Html]:
    yield tag("h2", "Retirements")
    rows = []
    for by, ending in found.endings:
        ends = timestamp(ending.invalid_at) if ending.invalid_at else by.entry.said.time
        note: list[object] = [f"{by.entry.group}, not true from {when(ends)}"]
        if ending.successor:
            note.append(join(["replaced by ", tag("code", ending.successor)]))
        rows.append((noted(tag("code", ending.uuid), join(note, "<br>")), *_signers(by)))
    yield from table({"Fact": 39, **_SIGNERS}, rows)
    yield tag("h2", "Erasures and holds")
    yield tag("h3", "Erasures")
    erasures = (
        (
            noted(
                join((tag("code", uuid) for uuid in each.facts), "<br>") or "No served fact",
                f"{each.by.entry.group}, stored items named: {each.items:,}",
            ),
            *_signers(each.by),
        )
        for each in found.erasures
    )
    yield from table({"Erased": 39, **_SIGNERS}, erasures)
    yield from report_roster.holds(found)


def _access(found: Findings) -> Iterator[Html]:
    yield tag("h2", "Reads by principal")
    yield tag("p", "A call over several groups counts once in each.", style="lead")
    yield from table(
        {"Principal": 22, "Reads": 12, "Records served": 18, "Channels": 26, "Last": 22},
        (
            (name, each.count, each.records, _counted(each.among), when(each.last))
            for name, each in sorted(found.reads.items())
        ),
    )
    yield tag("h3", "Exports and backups")
    yield from table(
        {"Principal": 22, "Operations": 56, "Last": 22},
        ((name, _counted(t.among), when(t.last)) for name, t in sorted(found.copies.items())),
    )
    yield tag("h2", "Denials by reason")
    yield from table(
        {"Reason": 34, "Denials": 12, "Principals": 32, "Last": 22},
        (
            (reason, each.count, _counted(each.among), when(each.last))
            for reason, each in sorted(found.denials.items(), key=lambda p: (-p[1].count, p[0]))
        ),
    )


def _assurance(found: Findings) -> Iterator[Html]:
    yield tag("h2", "Assurance and witnessing")
    size = found.witnessed.size if found.witnessed and found.cosignatures else 0
    if size > found.last_statement:
        level = "witnessed"
        meaning = (
            "Every proposal, approval and roster change up to the period's end was cosigned. "
            "That counts only if your trust root names the witness."
        )
    else:
        level = "local"
        meaning = (
            "Nobody without the keys can have changed these entries. Whoever holds the log's key "
            "cannot forge an approval, but could have dropped entries that no witness has seen."
        )
    yield tag("p", "Assurance: ", tag("b", level), f". {meaning}")
    yield from table(
        {"Witness": 52, "Cosigned": 26, "Entries covered": 22},
        ((each.name, when(timestamp(each.time)), size) for each in found.cosignatures),
        empty="No witness has cosigned this log.",
    )
    yield tag(
        "p",
        f"The pack holds the log's first {found.checkpoint.size:,} entries, {found.hidden:,} of "
        "them as hashes. Their root is ",
        tag("code", found.checkpoint.root.hex()),
        ".",
    )
    for each in found.authority.now.rollbacks:
        warning = f"{each.by} put the ledger back to a backup at entry {each.seq}."
        yield tag("p", tag("strong", warning), " What it gave up is not in this report.")
    yield tag("h2", "What this pack does not show")
    limits = list(_LIMITS)
    if not found.whole:
        limits.insert(1, "Calls that are filed under no group, such as failed logins.")
    yield tag("ul", *(tag("li", each) for each in limits))


def render(found: Findings) -> Iterator[bytes]:
    sections = (
        *(_summary, report_roster.roster, report_roster.policies),
        *(_facts, _endings, _access, _assurance),
    )
    title = f"Audit report: {', '.join(found.groups)}"
    return document(title, (part for section in sections for part in section(found)))
