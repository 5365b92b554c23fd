// The collection's summary: its counts, default categories, labels and folders. Every screen reads it.
import { source } from "app/source.js";

export let summary;
const listeners = [];

export function onSummary(listener) {
  listeners.push(listener);
}

// The largest first. The summary holds only those of the default tier.
export const categoriesIn = async (tier) => (tier === summary.defaultTier ? summary.categories : source.categories(tier));

export async function loadSummary() {
  summary = await source.summary();
  for (const listener of listeners) listener();
}
