// What a change set does to each document, worked out from the records that are signed.

/** The gate words an import's summary. A snapshot's own episodes could only claim to be versions. */
export const isOfDocuments = (item) => item.operation === "import" && item.text.startsWith("new versions of ");

export const CHANGES = ["changed", "removed", "added", "recited"];

const keyOf = (collection, path) => JSON.stringify([collection, path]);
const partOf = (episode) => episode.episode_metadata?.kgguard_document;
const isSuperseded = (episode) => episode.episode_metadata?.kgguard_superseded === true;
const blank = (about) => ({ ...about, stated: new Set(), before: new Set(), changed: [], removed: [], added: [], recited: [] });

/**
 * One entry for each document, and last one with no `path` for what belongs to none.
 * Every fact and ending of the change set is in a row. A row has `old`, `now` or both.
 */
export function changesOf({ records, ends }) {
  const ofKind = (kind) => records.filter((each) => each.kind === kind);
  const facts = new Map(ofKind("entity_edge").map((each) => [each.uuid, each]));
  const episodes = ofKind("episodic_node");
  const documents = new Map();
  const rest = blank({});

  for (const episode of episodes.filter((each) => partOf(each) && !isSuperseded(each))) {
    const { collection, path, version, removed: isGone } = partOf(episode);
    const key = keyOf(collection, path);
    if (!documents.has(key)) documents.set(key, blank({ collection, path, version, isGone }));
    for (const uuid of episode.entity_edges) documents.get(key).stated.add(uuid);
  }
  const droppedBy = new Map();
  for (const episode of episodes.filter(isSuperseded)) {
    const part = partOf(episode);
    const document = (part && documents.get(keyOf(part.collection, part.path))) ?? rest;
    for (const uuid of episode.entity_edges) {
      document.before.add(uuid);
      if (!document.stated.has(uuid) && !droppedBy.has(uuid)) droppedBy.set(uuid, document);
    }
  }
  const citedTo = ({ source }) => documents.get(keyOf(source?.collection, source?.document)) ?? rest;

  const successors = new Set();
  for (const { uuid, successor } of ofKind("ending")) {
    const [old, now] = [{ uuid, fact: ends[uuid] ?? "[erased]" }, facts.get(successor)];
    if (now) citedTo(now).changed.push({ old, now });
    else (droppedBy.get(uuid) ?? rest).removed.push({ old });
    successors.add(successor);
  }
  for (const now of facts.values()) {
    // A fact that an old version stated is in the change set only for its new citation.
    if (droppedBy.has(now.uuid)) droppedBy.get(now.uuid).recited.push({ now });
    else if (!successors.has(now.uuid)) citedTo(now).added.push({ now });
  }

  for (const each of documents.values()) {
    const own = new Set([...each.added, ...each.changed].map((row) => row.now.uuid));
    const others = [...each.stated].filter((uuid) => !own.has(uuid));
    each.unchanged = others.filter((uuid) => each.before.has(uuid)).length;
    each.shared = others.length - each.unchanged;
  }
  // What ends facts needs the closest reading, so it comes first.
  const endsFacts = (each) => each.changed.length + each.removed.length > 0;
  const sorted = [...documents.values()].sort((a, b) => endsFacts(b) - endsFacts(a) || a.path.localeCompare(b.path));
  return CHANGES.some((name) => rest[name].length) ? [...sorted, rest] : sorted;
}
