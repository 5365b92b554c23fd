// The collection's summary: its counts, categories, labels and folders. Every screen reads it.
import { source } from "app/source.js";

export let summary;
const listeners = [];

export function onSummary(listener) {
  listeners.push(listener);
}

export async function loadSummary() {
  summary = await source.summary();
  for (const listener of listeners) listener();
}
