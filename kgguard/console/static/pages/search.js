// Searching the facts.

import { get } from "../api.js";
import { citation, staleMark } from "../citation.js";
import { h, href } from "../dom.js";
import { badge, button, card, count, empty, field, notice, pageHead, prose, refusal } from "../ui.js";
import { addressForm, day, factLink, moment, ready } from "./audit-parts.js";

function result(fact, at) {
  const end = fact.invalid_at ?? fact.expired_at;
  return h("li", null,
    factLink(fact),
    staleMark(fact),
    citation(fact, fact.group_id),
    h("div", { class: "row muted small" },
      badge(fact.group_id),
      end && new Date(end) <= at && badge(["ended ", day(end)], "warn"),
      h("span", null, "since ", day(fact.valid_at ?? fact.created_at)),
      h("span", null, fact.approvers.length ? `approved by ${fact.approvers.join(", ")}` : "approved by a rule")));
}

function results(found) {
  const hidden = found.suppressed_invalidated > 0 &&
    `${count(found.suppressed_invalidated, "ended fact")} also matched. Include ended facts to see more.`;
  const warnings = (found.warnings ?? []).map((each) => notice("bad", prose(each)));
  if (!found.facts.length) {
    return [warnings, empty("No fact matches", hidden || "Try other words. A proposal is found here only once it has been approved and applied.")];
  }
  const at = found.as_of ? new Date(found.as_of) : new Date();
  return [
    warnings,
    found.answer === "unknown" && notice("warn", h("strong", null, "No strong match. "), "These are the nearest facts, and may not answer the question."),
    card(`${count(found.facts.length, "fact")}, best match first`,
      h("ol", { class: "results" }, found.facts.map((each) => result(each, at))),
      hidden && h("p", { class: "muted small" }, hidden)),
  ];
}

export default async function render({ query, reload }) {
  const { q = "", history, as_of, group } = Object.fromEntries(query);
  const advice = "Ask in your own words, or type a name. Open a fact to see who proposed and approved it, and to download its receipt.";
  const [body] = await Promise.all([
    q ? get("/api/search", { q, history, as_of, group }).then(results, refusal) : empty("What do you want to know?", advice),
    ready(),
  ]);
  return [
    pageHead("Facts", "Search what has been approved, as your agents do.", q && h("a", { class: "button", href: href("graph", { q }) }, "Find in the graph")),
    addressForm("search", reload, { class: "stack tight", role: "search" },
      h("div", { class: "row" },
        h("input", { class: "grow ask", type: "search", name: "q", value: q, required: true, autofocus: !q, "aria-label": "Search the facts", placeholder: "Where are invoices stored?" }),
        button("Search", null, "primary", { type: "submit" })),
      h("div", { class: "row bottom options" },
        field("True at (UTC)", moment("as_of", as_of)),
        field("Group", h("input", { name: "group", value: group, placeholder: "Any", size: 10, autocapitalize: "none" })),
        h("label", { class: "row tick" }, h("input", { type: "checkbox", name: "history", value: "1", checked: Boolean(history) }), "Include ended facts"))),
    body,
  ];
}
