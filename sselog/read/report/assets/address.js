// What the page shows is in its address, so that reloading, Back and a copied link all work.

const ADDRESS_KEYS = ["q", "outcome", "by", "groups", "sort", "page", "turn"];
const TAG_PREFIX = "tag:";

/** A view has a text for each of the keys, and `tags` as pairs. */
function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const tags = [...given].filter(([name]) => name.startsWith(TAG_PREFIX));
  return {
    ...Object.fromEntries(ADDRESS_KEYS.map((key) => [key, given.get(key) ?? ""])),
    tags: tags.map(([name, value]) => [name.slice(TAG_PREFIX.length), value]),
  };
}

function addressOf(view) {
  const plain = ADDRESS_KEYS.filter((key) => view[key]).map((key) => [key, view[key]]);
  const tags = view.tags.map(([key, value]) => [TAG_PREFIX + key, value]);
  return `#${new URLSearchParams([...plain, ...tags])}`;
}

/** A turn is named by its hash or its flow, which stay the same when the page is written anew. */
function byAddress(turns) {
  const [found, repeats] = [new Map(), new Map()];
  for (const turn of turns) {
    const name = turn.hash?.slice(0, 12) ?? turn.flow;
    repeats.set(name, (repeats.get(name) ?? 0) + 1);
    turn.address = found.has(name) ? `${name}~${repeats.get(name)}` : name;
    found.set(turn.address, turn);
  }
  return found;
}
