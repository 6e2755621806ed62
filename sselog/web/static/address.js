// What the page shows is in its address, so that reloading, Back and a copied link all work.

const ADDRESS_KEYS = [
  ...["q", "outcome", "session", "model", "project", "time", "first"],
  ...["by", "groups", "sort", "page", "turn"],
];
export const TAG_PREFIX = "tag:";

/** A view has a text for each of those keys, and for each `tag:KEY` that it is narrowed to. */
export function viewInAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))];
  return Object.fromEntries(given.filter(([key]) => ADDRESS_KEYS.includes(key) || key.startsWith(TAG_PREFIX)));
}

export function addressOf(view) {
  return `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
}
