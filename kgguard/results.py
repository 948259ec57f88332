"""What `Guard`'s methods return: plain dictionaries, the same as the commands print as JSON.

Times are ISO 8601 text. `domain` and `group_id` both name a group. `audit_seq` is the number of
the log entry that recorded the call. A read that did not fit in `max_chars` has `truncated` and
`omitted`.
"""

from typing import Any, Literal, NotRequired, Required, TypedDict

FactType = Literal["belief", "source-fact", "action-record", "live-finding"]
LogFormat = Literal["jsonl", "csv", "ocsf", "sqlite"]
Outcome = Literal["allow", "deny", "error"]
Profile = Literal["standard", "strict"]
ProposalKind = Literal["assert", "revise", "invalidate", "retire", "import", "erase"]
Role = Literal["reader", "proposer", "approver", "operator", "auditor", "admin"]
Step = Literal["hour", "day", "month"]


# Shared parts


class _Warned(TypedDict, total=False):
    warnings: list[str]


class _Recorded(TypedDict):
    audit_seq: int


class _Applied(TypedDict):
    applied: bool
    audit_seq: NotRequired[int]


class _Logged(TypedDict):
    seq: int
    time: str


class _Act(_Logged):
    principal: str


class Written(TypedDict):
    """The file that was written."""

    output: str


class Failure(TypedDict):
    """A refusal that a result reports, where it does not end the call."""

    error: str
    code: str


class Tree(TypedDict):
    """The size and root hash of a Merkle tree."""

    size: int
    root: str


# Reading


class _Place(TypedDict, total=False):
    line: int
    page: int
    sheet: str
    row: int
    paragraph: int


class Source(_Place, total=False):
    """Where a fact comes from. `quote` is the source's own words."""

    document: str
    collection: str
    version: int
    section: str
    quote: str
    drafted: bool
    system: str
    link: str


class Origin(TypedDict):
    """The log that first approved an imported fact, and who approved the import here."""

    log: str
    import_approvers: list[str]


class _Approved(TypedDict):
    approvers: list[str]
    rule: NotRequired[str]
    entry: int


class _Fact(_Approved):
    uuid: str
    name: str
    fact: str
    source_node_uuid: str
    target_node_uuid: str
    group_id: str
    created_at: str
    valid_at: str | None
    invalid_at: str | None
    expired_at: str | None
    superseded_by: NotRequired[str | None]
    origin: NotRequired[Origin]
    source: Source
    stale: bool
    stated: list[str]
    derived: list[str]


class Fact(_Fact):
    """An approved fact. It is `stale` if a waiting version of its document would end it."""

    episodes: list[str]


class ScoredFact(Fact):
    """A fact that a search found."""

    score: float


class EntityName(TypedDict):
    """An entity's name. It is None if the log cannot account for the entity."""

    uuid: str
    name: str | None
    withheld: NotRequired[list[str]]


class Entity(TypedDict):
    """An entity. Fields in `withheld` are empty, as they may repeat an ended fact."""

    uuid: str
    name: str
    group_id: str
    created_at: str
    labels: list[str]
    summary: str
    attributes: dict[str, Any]
    withheld: NotRequired[list[str]]


class EpisodeSummary(TypedDict):
    """An episode without its text."""

    uuid: str
    name: str
    source_description: str
    valid_at: str
    withheld: NotRequired[list[str]]


class Episode(EpisodeSummary):
    """The text that facts were taken from."""

    content: str
    source: str
    group_id: str
    created_at: str


class _Read(_Warned, total=False):
    truncated: bool
    omitted: int
    as_of: str
    known_at: str


class Retrieval(TypedDict):
    """How many candidates a search considered, and whether it may have missed some."""

    requested: int
    candidate_limit: int
    candidates_seen: int
    eligible: int
    returned: int
    suppressed: int
    recall_may_be_incomplete: bool


class _Search(_Read):
    query: str
    groups: list[str]
    retrieval: Retrieval


class PendingSummary(TypedDict):
    """A waiting proposal. Only those who may review it get its `text`."""

    id: str
    domain: str
    text: NotRequired[str]


class Answer(_Search):
    """The facts that match, best first. `answer` is "unknown" if none is a good match."""

    answer: Literal["found", "unknown"]
    facts: list[ScoredFact]
    pending: list[PendingSummary]
    suppressed_invalidated: int
    ranker: str


class Nodes(_Search):
    """The entities that match, best first."""

    nodes: list[Entity]


class Episodes(_Read):
    """Episodes, newest first."""

    episodes: list[Episode]


class Edge(_Fact, _Read):
    """One fact, with the episodes that it came from."""

    episodes: list[EpisodeSummary]


class GroupSize(TypedDict):
    """The number of entities and episodes in a group."""

    group: str
    nodes: int


class Status(_Warned):
    """The graph database in use, and the size of each group."""

    provider: str
    groups: list[GroupSize]


class Cause(_Approved):
    """The proposal that began or ended a fact."""

    operation: ProposalKind
    proposer: str
    known_from: str
    why: str


class TimelineFact(Fact, Cause):
    """A fact, with why it began and why it ended."""

    status: Literal["current", "ended"]
    supersedes: list[str]
    ended: NotRequired[Cause]


class Subject(TypedDict, total=False):
    """What a timeline is about: a fact has `fact_uuid`, and an entity the other keys."""

    kind: Required[Literal["fact", "entity"]]
    fact_uuid: str
    uuid: str
    name: str | None
    withheld: list[str]


class _Walk(_Read):
    complete: bool


class Timeline(_Walk):
    """Facts, oldest first. `complete` is False if the walk met its limits."""

    subject: Subject
    group: str
    facts: list[TimelineFact]


_Ends = TypedDict("_Ends", {"from": EntityName, "to": EntityName})


class TraceStep(Fact, _Ends):
    """A fact on a path, with the entities that it leads `from` and `to`."""


class Trace(_Walk, _Ends):
    """A shortest path. If there is none, `message` says why."""

    answer: Literal["found", "unknown"]
    steps: list[TraceStep]
    message: NotRequired[str]


class NearbyFact(Fact):
    """A fact, and how many hops it is from the center."""

    hop: int


class _Around(_Walk):
    center: EntityName
    group: str
    depth: int


class Subgraph(_Around):
    """The entities and facts around one entity."""

    nodes: list[EntityName]
    edges: list[NearbyFact]


class Diagram(_Around):
    """A subgraph as a Mermaid flowchart. Its nodes and edges have only a `uuid`."""

    mermaid: str
    nodes: list[dict[Literal["uuid"], str]]
    edges: list[dict[Literal["uuid"], str]]


class GroupCounts(TypedDict):
    """The number of facts in a group."""

    group: str
    current: int
    ended: int
    pending: NotRequired[int]
    complete: bool


class MainEntity(EntityName):
    """An entity, and the number of current facts about it."""

    group_id: str
    facts: int


class Brief(_Read):
    """The size, main entities and newest facts of each group."""

    answer: Literal["found", "unknown"]
    groups: list[GroupCounts]
    entities: list[MainEntity]
    facts: list[Fact]


class _Version(_Approved):
    version: int
    facts: int
    updated_at: str
    proposal: str


class Document(_Version):
    """A document's newest version. `pending` is the proposal of a newer one."""

    document: str
    collection: str
    group: str
    pending: str | None
    removed: NotRequired[bool]


class DocumentVersion(_Version):
    """One version, and how many facts it added, changed and removed."""

    added: int
    changed: int
    removed: int


class Documents(_Read):
    """The documents. `versions` and `facts` are there only if one was named."""

    documents: list[Document]
    versions: NotRequired[list[DocumentVersion]]
    facts: NotRequired[list[Fact]]


# Proposing and reviewing


class _Proposal(TypedDict):
    domain: str
    fact_type: FactType
    operation: ProposalKind
    status: Literal["pending", "approved", "rejected"]
    source: NotRequired[str]
    link: NotRequired[str]
    valid_at: NotRequired[str]
    learned_at: NotRequired[str]
    said: NotRequired[str]
    supersedes_rejection: NotRequired[str]
    decided_by: NotRequired[str]
    facts: NotRequired[list[str]]
    edges: NotRequired[list[str]]


class RelatedFact(TypedDict):
    """A current fact that is close to a proposed one."""

    uuid: str
    fact: str
    proposed: str
    differs_in: NotRequired[str]


class Proposed(_Proposal, _Recorded, _Warned):
    """A queued proposal. `proposed` is its ID, and `edges` are the facts that it would end."""

    proposed: str
    fact_uuids: NotRequired[list[str]]
    flags: NotRequired[list[str]]
    still_quoted_in: NotRequired[list[str]]
    related: NotRequired[list[RelatedFact]]


class ProposedErasure(Proposed):
    """A queued erasure, with the facts that go with it and the records that it rewrites."""

    dependents: list[str]
    rewritten: list[str]
    items: int


class Signature(_Act):
    """Who signed a step, and in which entry."""

    name: str
    meaning: str
    signed: bool


class _Listed(_Proposal):
    id: str
    created_at: str
    provenance: str
    text: str
    supersedes: str
    proposer: str
    flags: list[str]
    approvals: list[Signature]
    quorum: int
    decided_at: NotRequired[str]
    approved_digest: NotRequired[str]
    migrated: NotRequired[dict[str, str | bool]]


class Proposal(_Listed):
    """An open proposal, with the current facts that it may repeat or contradict."""

    duplicates: list[RelatedFact]
    contradictions: list[RelatedFact]
    related: list[RelatedFact]
    comparison_cut: NotRequired[str]


class RejectedProposal(_Listed):
    """A rejected proposal, with the approver's reason."""

    reason: str


class Pending(TypedDict):
    """The proposals that wait for approval, in brief."""

    pending: list[PendingSummary]


class PendingQueue(TypedDict):
    """The proposals that wait for approval. A page of them also has the `total`."""

    pending: list[Proposal]
    total: NotRequired[int]


class ApprovedQueue(TypedDict):
    """The proposals that wait for a drain. A page of them also has the `total`."""

    approved: list[Proposal]
    total: NotRequired[int]


class RejectedProposals(TypedDict):
    """Rejected proposals, oldest first."""

    rejected: list[RejectedProposal]


class NearRejection(TypedDict):
    """A rejected fact that a proposal resembles."""

    id: str
    text: str
    reason: str
    score: float


class FullProposal(Proposal):
    """All that an approval signs. Give its `digest` to `approve`, in `shown`."""

    digest: str
    change_set: str
    signer: str
    log: str
    policy: str
    details: dict[str, Any]
    records: list[dict[str, Any]]
    erases: list[str]
    ends: dict[str, str]
    ends_sources: dict[str, Source]
    near_rejections: list[NearRejection]


class Review(TypedDict):
    """Open proposals in full. `unknown` lists the IDs that name none."""

    proposals: list[FullProposal]
    unknown: list[str]


class ApprovalCount(TypedDict):
    """How many approvals a proposal has, and how many it needs."""

    id: str
    status: Literal["pending", "approved"]
    approvals: int
    quorum: int


class Decided(TypedDict):
    """How many proposals were signed. `unknown` lists the IDs that name no open one."""

    status: Literal["pending", "approved", "rejected"]
    changed: int
    unknown: list[str]


class Approved(Decided):
    """Signed approvals. `status` is "pending" while any proposal lacks its quorum."""

    proposals: list[ApprovalCount]


class Disclosure(_Act):
    """An entry that served a fact, or wrote it to a file."""

    via: str
    operation: str
    through: str
    certain: NotRequired[bool]


class _Erased(TypedDict, total=False):
    erased: list[str]
    readers: list[str]
    exports: list[Disclosure]
    note: str


class _Scrubbed(_Warned, total=False):
    erasure_complete: bool
    deleted_files: list[str]
    files_to_delete: list[str]


class AppliedProposal(_Erased, _Recorded):
    """The facts that a proposal added and ended. For an erasure, also who had read them."""

    id: str
    domain: str
    facts: list[str]
    ended: list[str]


class FailedProposal(Failure):
    """A proposal that a drain did not apply."""

    id: str
    domain: str | None
    audit_seq: NotRequired[int | None]


class PlannedFact(TypedDict):
    """What a drain would apply. `binding` is "ok", or why it would fail."""

    id: str
    domain: str
    operation: ProposalKind
    body: str
    valid_at: str
    binding: str
    decided_by: str | None
    edges: NotRequired[list[str]]


class Drained(_Scrubbed):
    """What a drain applied, or in a dry run what it `planned`."""

    applied: bool
    ingested: int
    planned: list[PlannedFact]
    failed: list[FailedProposal]
    landed: NotRequired[list[AppliedProposal]]


class PasskeyDecision(_Erased, _Scrubbed, total=False):
    """The keys of `Approved` or `Decided`, or for an applied proposal its `facts` and `ended`."""

    status: Literal["pending", "approved", "rejected"]
    changed: int
    audit_seq: int
    proposals: list[ApprovalCount]
    unknown: list[str]
    facts: list[str]
    ended: list[str]


class Duplicate(TypedDict):
    """One of the entities, or one of the facts, that repeat one another."""

    uuid: str
    group_id: str
    name: NotRequired[str]
    summary: NotRequired[str]
    created_at: NotRequired[str]


class Cluster(TypedDict):
    """Entities with one `name`, or repeats of one `fact`, and what became of their merge."""

    count: int
    members: list[Duplicate]
    name: NotRequired[str]
    fact: NotRequired[str]
    proposed: NotRequired[str]
    skipped: NotRequired[str]
    refused: NotRequired[Failure]


class Duplicates(_Warned):
    """Clusters of duplicates, and how many `entities` or `facts` were compared."""

    groups: list[str]
    clusters: list[Cluster]
    duplicates: int
    entities: NotRequired[int]
    facts: NotRequired[int]
    proposed: NotRequired[list[str]]


class DueForErasure(TypedDict):
    """The facts and queries of a group that have passed their retention period."""

    group: str
    due: list[str]
    held: list[str]
    queries: int
    group_on_hold: bool
    proposed: str | None


class Retention(TypedDict):
    """What is due for erasure in each group."""

    applied: bool
    groups: list[DueForErasure]


# Documents and snapshots


class _Changes(TypedDict):
    added: int
    changed: int
    removed: int
    unchanged: int


class IngestedDocument(_Changes):
    """What an ingest changes in one document, counted in facts."""

    document: str
    collection: str
    domain: str
    status: str
    version: int


class ChangedFact(_Place):
    """The old and the new wording of a fact."""

    change: Literal["added", "changed", "removed"]
    document: str
    uuid: str | None
    old: str | None
    new: str | None


class NotRead(_Place):
    """A place in a file that gave no fact."""

    file: str
    why: str


class InputRecord(TypedDict):
    """A record, or a part of a document. Each becomes one episode."""

    name: str
    domain: str
    episode_uuid: NotRequired[str | None]
    key: NotRequired[str | None]
    record: NotRequired[int]
    attempts: NotRequired[int]


class IngestedRecord(InputRecord):
    """A record that was applied or queued."""

    nodes: int
    edges: int
    new_edges: int
    kept_retired: list[str]
    status: Literal["applied", "pending"]
    proposal: str | None
    ingested_at: str
    audit_seq: int | None
    removed: NotRequired[bool]


class FailedRecord(InputRecord, Failure, _Place):
    """A record that was refused, or that failed."""

    place: str
    operation: str
    error_type: str
    failed_at: str
    exit: int
    retryable: bool
    audit_seq: int | None


class InvalidRecord(TypedDict):
    """A malformed record that `skip_invalid` left out."""

    place: str
    error: str


class Contradiction(TypedDict):
    """A model found that `fact` contradicts an older one. `proposed` would end the older."""

    fact: str
    contradicts: str
    proposed: str | None


class _Ingest(_Changes, _Recorded):
    documents: list[IngestedDocument]
    not_read: list[NotRead]
    invalid: list[InvalidRecord]
    failed: list[FailedRecord]
    no_facts: list[InputRecord]
    contradictions: list[Contradiction]
    kept_retired: list[str]
    flags: list[str]
    interrupted: bool


class Ingested(_Ingest):
    """What an ingest did. A dry run has `difference`, and a run that waits has `proposed`."""

    applied: bool
    proposed: NotRequired[str]
    difference: NotRequired[list[ChangedFact]]
    planned: list[InputRecord]
    receipts: list[IngestedRecord]
    total: int
    ingested: int
    queued: int
    skipped: int
    proposals: list[str]
    warnings: list[str]


class Snapshot(Written):
    """A snapshot file, and what it holds."""

    provider: str
    sha256: str
    groups: list[str]
    nodes: int
    edges: int
    record_count: int
    format_version: int
    by_kind: dict[str, int]


class Exported(Snapshot, _Recorded):
    """A snapshot, and the file beside it that proves who approved its facts."""

    proof: str


class DecisionsFile(Written):
    """The file in which a reviewer accepts or refuses each staged fact."""

    snapshot_sha256: str
    facts: int


class Staged(_Ingest):
    """Facts written to a snapshot for review. `promote` is the command that restores them."""

    staged: bool
    production_graph_changed: bool
    domain: str
    promote: str
    extracted: int
    review_snapshot: Snapshot
    review_decisions: DecisionsFile


class SnapshotSource(TypedDict):
    """What a snapshot's header says of it."""

    provider: str
    created_at: str
    groups: list[str]


class SkippedRecord(Failure):
    """A record that was left out, by its `line` in a file or its `uuid` in a graph."""

    file: NotRequired[str]
    line: NotRequired[int]
    uuid: NotRequired[str | None]


class ReviewReceipt(Written):
    """The snapshot of the facts that a review accepted."""

    sha256: str
    source_sha256: str
    decisions_sha256: str
    accepted: int
    refused: int
    record_count: int


class RefusedFact(TypedDict):
    """A fact that a review refused, and whether its rejection was recorded."""

    uuid: str
    domain: str
    status: str
    id: NotRequired[str]
    why: NotRequired[str]


class _Import(TypedDict):
    applied: bool
    groups: list[str]
    planned: dict[str, int]
    unchanged: int
    remapped: dict[str, str]
    revised: dict[str, str]
    proposals: NotRequired[list[str]]


class Restored(_Import):
    """What an import did or would do. If it waits for approval, it has `proposed`."""

    source: SnapshotSource
    proof: str
    source_log: NotRequired[str]
    proposed: NotRequired[str]
    restored: dict[str, int]
    failed: list[SkippedRecord]
    skipped: list[SkippedRecord]
    kept_retired: list[str]
    kept_erased: list[str]
    flags: list[str]
    warnings: list[str]
    audit_seq: NotRequired[int]
    review_receipt: NotRequired[ReviewReceipt]
    rejections: NotRequired[list[RefusedFact]]


class Adopted(Restored):
    """An import from the configured graph. `not_imported` counts rows of unknown kinds."""

    not_imported: int


class Discarded(_Warned, _Applied):
    """How many rows that kgguard did not write were deleted, or would be."""

    groups: list[str]
    discarded: int


class MigratedGraph(_Import):
    """The import of one of graphiti-local's graphs."""

    file: str


class MigratedItem(TypedDict):
    """An item of graphiti-local's queue, with the status that it `was` in and has now."""

    id: str
    domain: str
    operation: str
    was: str
    status: str
    filed_as: str
    already: bool
    flags: list[str]


class DrainedItem(TypedDict):
    """An item that graphiti-local had already applied. Nobody signed it."""

    id: str
    decided_at: str | None
    decided_by: str | None
    drained_at: str | None
    signed: bool


class Migrated(TypedDict):
    """What moved in from graphiti-local. What was refused is in `left_behind`."""

    applied: bool
    new_config: bool
    old_config: str
    old_workspace: str
    config: str
    workspace: str
    admin: str | None
    facts: list[MigratedGraph]
    items: list[MigratedItem]
    drained: list[DrainedItem]
    left_behind: list[SkippedRecord]
    missing_groups: list[str]
    warnings: list[str]
    notes: list[str]


# The log and its evidence


class _Decision(_Act):
    action: str
    operation: str
    policy: str
    group: str | None
    outcome: Outcome
    reasons: list[str]


class Entry(_Decision):
    """An entry of the log. The log's specification, in audit/, defines each field."""

    v: int
    control: int
    prev: str
    nonce: str
    marks: str
    auth: str
    via: str
    signed: bool
    ids: list[str]
    proposal: NotRequired[str]
    os_user: NotRequired[str]
    signature: NotRequired[str]
    input: NotRequired[dict[str, Any]]
    data: NotRequired[dict[str, Any]]
    statement: NotRequired[dict[str, Any]]
    content: NotRequired[Tree]
    basis: NotRequired[list[int]]


class AuditLog(TypedDict):
    """Entries, oldest first. `more` is True if earlier ones match too."""

    entries: list[Entry]
    more: bool
    message: NotRequired[str]


class ClockReset(_Recorded):
    """The log's time before and after a reset."""

    was: str
    time: str


class Signer(Signature):
    """A signature on a fact, with the kind of principal and key that made it."""

    kind: Literal["human", "agent", "local"]
    key_made_by: NotRequired[Literal["self", "admin"]]
    passkey: NotRequired[str]
    reason: NotRequired[str]
    acknowledged: NotRequired[list[str]]


class Rule(TypedDict):
    """A rule by which facts of one type, with this evidence, need no approver."""

    fact_type: FactType
    require: Literal["source-link", "said"]


class Signatures(TypedDict):
    """Who proposed, approved and applied a change, and under which policy."""

    proposal: str
    policy: str
    independence: str
    proposer: Signer
    applied_by: Signer
    approvals: list[Signer]
    rule: NotRequired[Rule]


class Ending(Signatures):
    """The change that ended a fact."""

    invalid_at: str | None
    superseded_by: str | None


class LogHead(Tree):
    """The size and root hash of a log."""

    log: str


class ImportedFrom(TypedDict):
    """The log and the snapshot that a fact was imported from."""

    log: str
    snapshot: str
    applied_by: Signer


class _Claim(Signatures):
    fact: str
    uuid: str
    group: str
    status: Literal["current", "ended"]
    source: NotRequired[Source]


class Provenance(_Claim):
    """Who approved a fact. For an imported one, `imported` holds the signatures made here."""

    stale: bool
    proof: LogHead
    origin: NotRequired[ImportedFrom]
    imported: NotRequired[Signatures]
    ended: NotRequired[Ending]


class Moment(TypedDict):
    """The size that the log had at a time."""

    size: int
    time: str


class Receipt(_Claim):
    """A fact, with the proof that `Guard.audit_check` verifies."""

    type: str
    log: str
    checkpoint: str
    as_of: Moment
    issued: list[int]
    record: dict[str, Any]
    entries: list[dict[str, Any]]
    witnessed: NotRequired[dict[str, Any]]


class WrittenReceipt(_Claim, Written):
    """What a receipt's file claims."""

    as_of: Moment


class Checkpoint(LogHead):
    """A signed checkpoint, in the C2SP format."""

    checkpoint: str
    output: str | None


class LogKey(TypedDict):
    """A key of the log, and the entry that brought it in."""

    vkey: str
    hash: str
    seq: int


class TrustRoot(TypedDict):
    """The keys that others need in order to verify this log."""

    type: str
    log: str
    vkey: str
    keys: list[LogKey]
    witnesses: NotRequired[list[str]]


class Cosignature(TypedDict):
    """When a witness signed. After a verification, also the `size` that it signed."""

    name: str
    time: str
    size: NotRequired[int]


class Witnessed(LogHead):
    """Who cosigned a checkpoint, when it was timestamped, and where it is kept."""

    witnesses: list[Cosignature]
    timestamp: str | None
    files: list[str]


class Rollback(TypedDict):
    """An entry at which the ledger went back to a backup."""

    seq: int
    principal: str
    abandoned_size: int | None


class Silence(TypedDict):
    """A period in which a server's heartbeats are missing."""

    after_seq: int
    since: str
    until: str | None


class _Valid(TypedDict):
    verdict: Literal["valid"]
    assurance: Literal["local", "separated", "witnessed"]
    log: str
    entries: int
    first_bad_seq: None


class Verified(_Valid):
    """A ledger that passed every check. `kept` is the size of the newest checkpoint held.

    A service gives the details only to an auditor, operator or admin of every group.
    """

    kept: int
    witnessed: int
    unwitnessed: int
    root: NotRequired[str]
    rollbacks: NotRequired[list[Rollback]]
    witnesses: NotRequired[list[Cosignature]]
    timestamp: NotRequired[Moment | None]
    silences: NotRequired[list[Silence]]
    warnings: NotRequired[list[str]]
    replayed_by: NotRequired[Literal["service"]]


class _Checked(_Valid):
    rollbacks: list[Rollback]
    witnesses: list[str]


class CheckedReceipt(_Checked, _Claim):
    """A valid receipt, and what it proves."""

    checked: Literal["receipt"]
    as_of: Moment


class CheckedSnapshot(_Checked):
    """A valid snapshot."""

    checked: Literal["snapshot"]
    groups: list[str]
    records: int
    facts: int


class CheckedLog(_Checked):
    """A valid exported log. Up to `complete_to`, the log itself chose what is hidden."""

    checked: Literal["log"]
    hidden: int
    complete_to: int
    as_of: Moment


class _Pack(TypedDict):
    groups: list[str]
    since: str | None
    until: str | None
    facts: int
    hidden: int
    report_sha256: str


class CheckedPack(_Checked, _Pack):
    """A valid evidence pack."""

    checked: Literal["pack"]
    issued_by: str
    as_of: Moment


# Test `checked` to learn which it is.
CheckedFile = CheckedReceipt | CheckedSnapshot | CheckedLog | CheckedPack


class EvidencePack(_Pack, Written, _Recorded):
    """An evidence pack that was written."""

    entries: int


class ExportedLog(Written):
    """An exported log. JSON Lines has `hidden`, and the other formats the range of entries."""

    format: LogFormat
    entries: int
    hidden: NotRequired[int]
    first_seq: NotRequired[int | None]
    last_seq: NotRequired[int | None]
    cursor: NotRequired[str]
    message: NotRequired[str]


class Exposure(TypedDict):
    """Who was served a fact, and who saw it as a proposal."""

    uuid: str
    group: str
    erased: bool
    principals: list[str]
    reads: list[Disclosure]
    reviews: list[Disclosure]


# Access reviews


class _InGroups(TypedDict):
    groups: list[str]


class Calls(TypedDict):
    """Calls, counted by outcome."""

    allowed: int
    denied: int
    errors: int


class PrincipalUsage(Calls):
    """One principal's calls, with the times of the first and the last."""

    principal: str
    first: str
    last: str
    entries: int
    records_served: int
    operations: dict[str, int]


class Usage(_InGroups):
    """Each principal's calls."""

    usage: list[PrincipalUsage]


class Denial(TypedDict):
    """The refusals that gave one reason."""

    reason: str
    last: str
    count: int
    last_seq: int
    principals: dict[str, int]
    operations: dict[str, int]


class Denials(_InGroups):
    """Refusals by reason, the most frequent first."""

    denials: list[Denial]
    examined: int


class Grant(TypedDict):
    """One role of one principal in one group."""

    principal: str
    kind: str
    group: str
    role: Role


class UnusedGrants(_InGroups):
    """The roles that no allowed call needed."""

    unused: list[Grant]


class SignedStep(_Logged):
    """One signature. An approval also lists the facts that rest on it."""

    meaning: str
    group: str | None
    key: str | None
    proposal: str | None
    changes: list[str]
    kind: NotRequired[ProposalKind]
    status: NotRequired[str]
    facts: NotRequired[list[str]]
    ends: NotRequired[list[str]]
    erases: NotRequired[list[str]]
    current: NotRequired[int]


class Signed(_InGroups):
    """All that one principal signed."""

    principal: str
    signed: list[SignedStep]
    current_facts: int


class CallCount(Calls, total=False):
    """The calls in the period from `start`, or those of one `principal` or `operation`."""

    start: str
    principal: str
    operation: str
    last_seq: int


class Activity(_InGroups):
    """Calls over time, by principal and by operation."""

    step: Step
    since: str
    until: str
    totals: Calls
    buckets: list[CallCount]
    principals: list[CallCount]
    operations: list[CallCount]


# Health and maintenance


class Event(_Logged):
    """An entry, and how long ago it was written."""

    age_seconds: int


class _Verdict(TypedDict):
    verdict: Literal["valid", "tampered", "unverifiable"]
    entries: int
    first_bad_seq: NotRequired[int | None]


class LastVerdict(_Verdict, Event):
    """The last recorded verification. Only an auditor of every group gets its details."""

    by: NotRequired[str]


class Verdict(_Verdict, _Warned, _Logged):
    """A verification that was just recorded, in the entry `seq`."""

    log: str
    reason: NotRequired[str]


class WitnessLag(TypedDict):
    """How far the witnesses are behind the log."""

    configured: int
    witnessed: int
    unwitnessed: int
    time: str | None
    lag_seconds: int | None


class LastDrift(Event):
    """The last drift check, and how many differences it found."""

    found: int | None


class GroupHealth(TypedDict):
    """A group's queue, and its last drift check."""

    group: str
    quorum: int
    pending: int
    approved: int
    oldest: Event | None
    drift: LastDrift | None


class Activation(_Act):
    """Who activated a policy, and in which entry."""

    age_seconds: NotRequired[int]


class PolicySummary(TypedDict):
    """The policy in force, without its source."""

    digest: str
    profile: Profile
    modules: list[str]
    activated: Activation


class Health(TypedDict):
    """The state of the log, its witnesses, each group's queue and the policy."""

    time: str
    log: str
    assurance: str
    entries: int
    verified: LastVerdict | None
    witnesses: WitnessLag
    groups: list[GroupHealth]
    policy: PolicySummary


class Check(TypedDict):
    """One check, and what it found."""

    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str


class Checks(TypedDict):
    """The checks that were run."""

    checks: list[Check]


class Diagnosis(Checks):
    """The doctor's checks. `status` is the worst of theirs."""

    status: Literal["ok", "warn", "fail"]


class Difference(TypedDict):
    """A record of the graph or the index that differs from the ledger."""

    store: str
    problem: str
    uuid: str | None
    group: str | None
    kind: str | None


class Drift(TypedDict):
    """How the graph and the index differ from the ledger. `next` says what to do."""

    drift: list[Difference]
    total: int
    records: int
    next: NotRequired[str]


class Rebuilt(_Scrubbed, _Applied):
    """The derived tables that were wrong, and the records written again, by kind."""

    groups: list[str]
    wrong_tables: list[str]
    rebuilt: NotRequired[dict[str, int]]


class Backup(Written, _Recorded, _Warned):
    """A verified copy of the ledger."""

    entries: int


class RecoveryRecord(TypedDict):
    """How far the record of what ended since a backup reaches."""

    source: str | None
    time: str | None
    entries: int | None
    last_seen_entries: int | None
    whole: bool


class WentBack(_Scrubbed, _Applied):
    """What going back to a backup ends, erases and revokes again, or would."""

    backup_entries: int
    ended_again: int
    erased_again: int
    rejected_again: int
    tombstones: int
    record: RecoveryRecord
    ledger_entries: NotRequired[int | None]
    revoked_again: NotRequired[list[str]]
    narrowed_again: NotRequired[list[str]]
    rekeyed_again: NotRequired[list[str]]
    held_again: NotRequired[int]
    vkey: NotRequired[str]
    next: NotRequired[str]
    abandoned: NotRequired[str | None]


class Moved(_Applied):
    """The ledger's move to PostgreSQL. `next` says what is left to do."""

    schema: str
    entries: int
    root: NotRequired[str]
    old_ledger: NotRequired[str]
    next: NotRequired[str]


# Policy


class Settings(TypedDict):
    """The settings that change decisions. An admin signs them with the policy."""

    profile: Profile
    quorum: dict[str, int]
    atomic_proposals: bool
    allow_corrections: bool
    require_source: bool
    reject_similarity: str
    auto_approve: NotRequired[list[Rule]]


class _Policy(TypedDict):
    policy: str
    wasm: str | None
    settings: Settings
    warnings: list[str]


class Policy(_Policy):
    """The policy in force. `not_activated` lists settings that the configuration has changed."""

    engine: str
    activated: Activation
    not_activated: list[str]
    modules: dict[str, str]


class TokenChange(TypedDict):
    """A token of the configuration that was enrolled, changed or revoked."""

    change: str
    id: str
    principal: str
    # Only for a newly enrolled OAuth subject.
    issuer: NotRequired[str]
    subject: NotRequired[str]


class Activated(_Policy, _Recorded):
    """The policy that is now in force, and each setting that it changed."""

    modules: list[str]
    changed: dict[str, dict[Literal["was", "now"], Any]]
    tokens: list[TokenChange]


class CheckedProposal(TypedDict):
    """The exit code that proposing one fact would give, and why."""

    exit: int
    reasons: list[str]
    flags: list[str]
    error: NotRequired[str]


class CheckedProposals(TypedDict):
    """One result for each proposal, in order."""

    results: list[CheckedProposal]


class RuleValue(TypedDict):
    """A Rego rule, its value in one decision, and the reasons that it `gives`."""

    rule: str
    at: str
    source: str
    value: Any
    gives: list[str]


class PolicyDecision(TypedDict):
    """What the policy answered."""

    allow: bool
    reasons: list[str]


class Explanation(_Decision):
    """The input and the rules behind a past decision."""

    activated: Activation
    engine: str | None
    input: dict[str, Any] | None
    decision: PolicyDecision | None
    rules: list[RuleValue]
    decided_by: Literal["code", "policy"] | None
    why: str


class ChangedDecision(_Act):
    """A past decision that a draft policy would have made differently."""

    operation: str
    group: str | None
    was: Outcome
    now: Outcome
    reasons: list[str]


class Replayed(TypedDict):
    """The decisions that a draft policy would change, of those `replayed`."""

    changed: list[ChangedDecision]
    replayed: int
    warnings: list[str]


class FailedTest(TypedDict):
    """A Rego test that failed, and its file and line."""

    test: str
    at: str
    error: NotRequired[str]


class Tested(TypedDict):
    """The results of a policy's Rego tests."""

    passed: int
    failed: list[FailedTest]


# Principals, keys and holds


class Initialized(_Warned):
    """A new workspace. `vkey` is the log's public key, and `key_file` the admin's private key."""

    config: str
    workspace: str
    log: str
    vkey: str
    admin: str
    key_file: str
    profile: Profile
    groups: list[str]
    tokens: NotRequired[list[TokenChange]]


class NewKey(TypedDict):
    """A new key. Give `public_key_file` to an admin, and keep `key_file` private."""

    principal: str
    public_key: str
    public_key_file: str
    key_file: str


class _Principal(TypedDict):
    principal: str
    name: str
    kind: Literal["human", "agent", "local"]


class Identity(_Principal):
    """The caller, and their roles in each group."""

    auth: str
    roles: dict[str, list[Role]]
    has_passkey: bool


class Principal(_Principal):
    """A principal, with their roles in each group. Only `local` has `closed_groups`."""

    grants: dict[str, list[Role]]
    revoked: bool
    public_key: str | None
    key_made_by: str | None
    key_protection: str | None
    closed_groups: NotRequired[list[str]]


class ChangedPrincipal(Principal, _Warned, total=False):
    """A principal after a change. `key_file` is a key that was made for them."""

    key_file: str
    audit_seq: int


class Principals(TypedDict):
    """The roster."""

    principals: list[Principal]


class RotatedLogKey(_Recorded):
    """The log's new and retired public keys. `next` says who must be told."""

    vkey: str
    retired: str
    next: str


class LogKeyProtection(_Recorded):
    """Whether the log's key now has a passphrase."""

    encrypted: bool


class _Token(TypedDict):
    id: str
    principal: str
    expires: str | None


class NewToken(_Token, _Recorded, _Warned):
    """A new bearer token. Only its hash is kept, so `token` is never shown again."""

    token: str


class Token(_Token):
    """A bearer token, or with `oauth` the grant of an OAuth subject."""

    origin: str
    created: str
    status: Literal["live", "expired", "removed"]
    oauth: NotRequired[dict[str, Any]]


class Tokens(TypedDict):
    """The tokens that have not been revoked."""

    tokens: list[Token]


class RevokedTokens(_Recorded, _Warned):
    """The IDs of the tokens that were revoked."""

    revoked: list[str]


class Ceremony(TypedDict):
    """The `options` for the browser's WebAuthn call, and the `ticket` to send with its answer."""

    ticket: str
    options: dict[str, Any]


class RequestedPasskey(TypedDict):
    """The number that an admin gives to `passkey_add`, and the fingerprint to compare."""

    request: int
    fingerprint: str


class _Passkey(TypedDict):
    id: str
    fingerprint: str
    principal: str
    label: str
    rp_id: str
    algorithm: str


class AddedPasskey(_Passkey, _Recorded):
    """A passkey that was just enrolled."""


class Passkey(_Passkey, _Logged):
    """An enrolled passkey. `id` and `fingerprint` are the same."""

    added_by: str


class PasskeyRequest(_Passkey):
    """A passkey that waits for an admin."""

    request: int
    time: str


class Passkeys(TypedDict):
    """Enrolled passkeys, and the requests for new ones."""

    passkeys: list[Passkey]
    requests: list[PasskeyRequest]


class RevokedPasskey(_Recorded):
    """The ID of the passkey that was revoked, and whose it was."""

    revoked: str
    principal: str


class TrustAdded(TypedDict):
    """The ID and the public key of a log that is now trusted."""

    trusted: str
    vkey: str


class TrustRemoved(TypedDict):
    """The ID of a log that is no longer trusted."""

    removed: str


class TrustedLogs(TypedDict):
    """The logs whose snapshots keep their approvers when they are restored here."""

    trusted: list[dict[Literal["log", "vkey"], str]]


class HoldChange(_Recorded):
    """A legal hold that was placed or released. With no `edge`, it is on the whole group."""

    group: str
    edge: str | None
    held: bool


class Hold(_Act):
    """A legal hold in force, and who placed it."""

    group: str
    reason: str
    edge: str | None


class Holds(TypedDict):
    """The legal holds in force."""

    holds: list[Hold]
