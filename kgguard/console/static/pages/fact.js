// One fact: who stands behind it, what came before and after it, and who has seen it.

import { download, get } from "../api.js";
import { STALE, citation, documentHref, fullCitation, hasSource } from "../citation.js";
import { fill, h, href } from "../dom.js";
import { ago, badge, button, card, count, empty, notice, pageHead, pairs, prose, refusal, table, when } from "../ui.js";
import { entryLink, factLink, factPath, independence, later, number, person, ready, signers } from "./audit-parts.js";

// An ingest gives this one word as its provenance.
const cause = ({ operation, why }) => (operation === "import" && why === "documents" ? "its document no longer states it" : why);

function timeline(found, uuid) {
  const step = (each) =>
    h("li", { class: each.status },
      each.uuid === uuid ? h("p", { class: "fact" }, each.fact, " ", badge("this fact", "info")) : factLink(each),
      h("p", { class: "muted small" },
        "From ", when(each.valid_at ?? each.created_at),
        each.invalid_at ? [" until ", when(each.invalid_at)] : each.status === "current" && ", and still held"),
      each.uuid !== uuid && citation(each, each.group_id),
      each.why && !each.source.document && h("p", { class: "small" }, "Source or reason: ", h("bdi", null, each.why)),
      each.ended?.why && !each.superseded_by && h("p", { class: "small" }, "Ended because: ", h("bdi", null, cause(each.ended))));
  return [
    h("ol", { class: "steps" }, found.facts.map(step)),
    (found.truncated || !found.complete) && h("p", { class: "muted small" }, prose("There is more; `kg timeline` gives it.")),
  ];
}

function seenBy(found, me) {
  const reviewers = found.reviewers.length > 0 &&
    h("p", { class: "muted small" }, `Shown as a proposal to ${found.reviewers.join(", ")}.`);
  if (!found.total) return [h("p", { class: "muted" }, "Nobody has been served it."), reviewers];
  const how = (read) => [h("span", { class: "mono" }, read.operation), read.through === "episode" && " (its source)"];
  const all = found.reads.length === found.total ? `All ${count(found.total, "read")}` : `The latest ${found.reads.length} of ${number(found.total)} reads`;
  return [
    table("Readers", ["Principal", "Reads", "Last", "By"],
      found.readers.map((each) => [person(each.principal, me), number(each.reads), ago(each.time), how(each)])),
    reviewers,
    h("details", { class: "small" }, h("summary", null, all),
      table("Reads", ["Time", "Principal", "By", "Entry"],
        found.reads.map((each) => [when(each.time), each.principal, how(each), entryLink(each.seq, me)]))),
  ];
}

const sources = (edge) => [
  pairs([
    ["Relation", h("span", { class: "mono" }, edge.name)],
    ["Recorded", when(edge.created_at)],
    ...edge.episodes.map((each) => ["Source", h("bdi", null, each.source_description || each.name)]),
  ]),
  h("a", { href: href("graph", { entity: edge.source_node_uuid }) }, "See it in the graph"),
];

export default async function render({ args: [uuid = "none"], me }) {
  const exposure = () => me.may("auditor") &&
    card("Who has seen it", later(get(factPath(uuid, "/exposure")), (found) => seenBy(found, me)));
  let who;
  try {
    [who] = await Promise.all([get(factPath(uuid, "/who")), ready()]);
  } catch (error) {
    if (error.code === "erased") return [pageHead("This fact was erased"), notice("warn", prose(error.message)), exposure()];
    if (error.status !== 404) throw error;
    return [pageHead("No such fact"), empty("No fact that you may read has that ID", h("a", { href: href("search") }, "Search for it"))];
  }
  const trouble = h("div", { hidden: true });
  async function save() {
    trouble.hidden = true;
    await download(factPath(uuid, "/receipt"), `receipt-${who.uuid}.json`).catch((error) => {
      fill(trouble, refusal(error)).hidden = false;
    });
  }
  const reads = me.may("reader");
  const edge = reads && get(factPath(uuid));
  // Awaited, so that a stale fact is never shown as plainly current. Its card reports a failure.
  const isStale = reads && (await edge.catch(() => null))?.stale;
  return [
    h("div", { class: "page-head" },
      h("div", { class: "stack tight grow" },
        h("div", { class: "row" }, who.status === "current" ? badge("Current", "good") : badge("Ended", "warn"), isStale && badge("Stale", "warn"), badge(who.group)),
        h("h1", { class: "fact large" }, who.fact)),
      button("Download receipt", save, "primary")),
    trouble,
    isStale && notice("warn", h("strong", null, "This fact may be out of date. "), STALE, " ",
      who.source.document && h("a", { href: documentHref(who.group, who.source) }, "See the document")),
    who.ended?.superseded_by && notice("warn", "Another fact took its place. ", h("a", { href: href(["fact", who.ended.superseded_by]) }, "Open that one")),
    h("div", { class: "columns even" },
      h("div", { class: "stack" },
        hasSource(who.source) && card("Where it comes from", fullCitation(who.source, reads && who.group)),
        card(who.origin ? "Who stood behind it in the log it came from" : "Who stands behind it",
          // The seqs and names of another log mean nothing in this one.
          signers(who, who.origin ? { may: () => false } : me), independence(who)),
        who.imported && card("Who brought it here", signers(who.imported, me), independence(who.imported)),
        who.ended && card("Who ended it", signers(who.ended, me), independence(who.ended))),
      h("div", { class: "stack" },
        reads && card("Timeline", later(get("/api/timeline", { subject: uuid }), (found) => timeline(found, uuid))),
        exposure(),
        card("Record",
          pairs([["ID", h("span", { class: "mono" }, who.uuid)], ["Proposal", h("span", { class: "mono" }, who.proposal)]]),
          reads && later(edge, sources)))),
  ];
}
