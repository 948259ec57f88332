// The dialog in which a decision is read over, given a reason, and signed with a passkey.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { button, count, dialog, field, notice, refusal, toast } from "../ui.js";
import { signWithPasskey } from "../webauthn.js";
import { badges, endsNothing, signed, substance } from "./queue_proposal.js";

const VERBS = { approved: "Approve", rejected: "Reject", applied: "Apply" };

// Reasons are kept in the tab as they are typed, so they outlast a session and a reload.
const openKey = (me) => `deciding ${me.principal}`;
const reasonKey = (me, meaning, ids) => `reason ${me.principal} ${meaning} ${ids}`;

/** The decision whose dialog was open when this person's session ended. */
export const interrupted = (me) => JSON.parse(sessionStorage.getItem(openKey(me)));

function outcome(meaning, result) {
  if (meaning === "applied") return ["Applied.", ...(result.warnings ?? []).map((each) => ` Warning: ${each}.`)];
  const short = result.proposals?.filter((each) => each.status === "pending").length;
  return [
    `${count(result.changed, "proposal")} ${meaning}.`,
    short > 0 && ` ${short} still ${short === 1 ? "needs" : "need"} another approver.`,
    result.unknown.length > 0 && ` ${result.unknown.length} had already been decided.`,
  ];
}

export async function decide({ me, meaning, ids, reviewed, done }) {
  const kept = reasonKey(me, meaning, ids);
  const reason = h("textarea", {
    rows: 2, maxlength: 4000, autofocus: true,
    oninput: () => sessionStorage.setItem(kept, reason.value),
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit.click(),
  });
  reason.value = sessionStorage.getItem(kept) ?? "";
  const list = h("div", { class: "deciding", role: "group", "aria-label": "What you are signing", tabindex: 0 }, "Loading…");
  const knowing = h("input", { type: "checkbox" });
  const acknowledgement = h("div");
  const problem = h("div");
  const submit = button(`${VERBS[meaning]} with passkey`, sign, "primary", { disabled: true });
  const box = dialog(`${VERBS[meaning]} ${ids.length === 1 ? "this proposal" : count(ids.length, "proposal")}?`,
    list,
    acknowledgement,
    meaning !== "applied" && field(meaning === "rejected" ? "Reason" : "Reason (optional)", reason),
    problem,
    h("div", { class: "row end" },
      h("span", { class: "muted small grow" }, `You sign as ${me.name}.`), button("Cancel", () => box.close()), submit));
  sessionStorage.setItem(openKey(me), JSON.stringify({ meaning, ids }));
  box.addEventListener("close", () => sessionStorage.removeItem(openKey(me)));
  let shown;

  async function sign() {
    if (meaning === "rejected" && !reason.value.trim()) {
      fill(problem, notice("bad", "Give a reason. Whoever proposes this again will be shown it."));
      return reason.focus();
    }
    if (knowing.isConnected && !knowing.checked) {
      fill(problem, notice("bad", "Tick “Approve although no fact is ended”, or cancel and reject the revision."));
      return knowing.focus();
    }
    submit.disabled = true;
    fill(problem);
    try {
      const decision = { meaning, ids: Object.keys(shown), shown, reason: reason.value, ends_nothing: knowing.checked };
      const { ticket, options } = await post("/api/decision/options", decision);
      const credential = await signWithPasskey(options);
      if (!box.open) return;
      const result = await post("/api/decision", { ticket, credential });
      for (const key of [kept, openKey(me)]) sessionStorage.removeItem(key);
      box.close();
      toast(outcome(meaning, result));
      done();
    } catch (error) {
      fill(problem, refusal(error));
      submit.disabled = false;
      submit.focus();
    }
  }

  try {
    const proposals = await reviewed(ids);
    shown = Object.fromEntries(proposals.map((each) => [each.id, each.digest]));
    const gone = ids.length - proposals.length;
    fill(list,
      gone > 0 && notice("info", `${count(gone, "proposal has", "proposals have")} been decided since the list was loaded.`),
      proposals.map((each) => h("div", { class: "stack tight" },
        h("div", { class: "row muted small" }, `${each.domain} · ${each.proposer}`, badges(each)), substance(each), signed(each))));
    if (meaning === "approved" && proposals.some(endsNothing)) {
      fill(acknowledgement, h("label", { class: "row" }, knowing, "Approve although no fact is ended"));
    }
    submit.disabled = !proposals.length;
  } catch (error) {
    fill(list, refusal(error));
  }
}
