// One queue for every change, and for every redraw after one, so that they happen in the order of their input.
import { $ } from "app/dom.js";
import { failureClearer, showFailure, showStatus } from "app/messages.js";
import { refresh } from "app/router.js";
import { source } from "app/source.js";
import { loadSummary, onSummary, summary } from "app/summary.js";

export const queue = { end: Promise.resolve(), changes: 0, refusals: 0, last: null };

// How a change names its images. The server refuses it if a file holds another picture by now.
export const asShown = (images) => images.map(({ id, digest }) => [id, digest]);

export function enqueue(work) {
  const done = queue.end.then(work);
  queue.end = done.catch(() => {});
  return done;
}

// Resolves to what was done, in words, or to null. A `body` that is a function is called when its turn comes.
export function save(what, body, { refusal = "Not saved.", onRefusal } = {}) {
  const key = typeof body === "function" ? null : JSON.stringify([what, body]);
  if (key && queue.changes && key === queue.last.key) return queue.last.done;
  const clearFailure = failureClearer();
  queue.changes++;
  showQueue();
  const done = enqueue(async () => {
    let said = null;
    try {
      said = await source.change(what, key ? body : await body());
      clearFailure();
    } catch (error) {
      queue.refusals++;
      onRefusal?.(error);
      showFailure(`${refusal} ${error.message}`);
    }
    // Whether that worked or not. Of several changes in a row, only the last need be drawn.
    await (queue.changes > 1 ? loadSummary() : refresh()).catch((error) => said && showFailure(`Done, but the page is out of date. ${error.message}`));
    queue.changes--;
    showQueue();
    if (said) showStatus(said);
    return said;
  });
  queue.last = { key, done };
  return done;
}

// It takes back only what this page has shown, or has just done.
export function undo() {
  const [{ changes, refusals }, { revision, lastChange }] = [queue, summary];
  if (!changes && !lastChange) return showStatus("There is nothing to undo.");
  return save("undo", () => {
    if (queue.refusals > refusals) throw new Error(`Nothing was undone, as the step before failed. ${$("#failure span").textContent}`);
    return { revision: changes ? summary.revision : revision };
  });
}

export function sync() {
  const at = Date.now();
  return save("sync", { at }, { refusal: "Not synced." });
}

function showQueue() {
  document.body.ariaBusy = String(queue.changes > 0);
  $("#undo").ariaDisabled = String(!summary.lastChange && !queue.changes);
  $("#undo").title = summary.lastChange ? `Undo ${summary.lastChange} (Ctrl+Z)` : "Nothing to undo";
}

// Another tab or a command may have changed the collection, and any program its files.
let catchingUp;
export function catchUp() {
  catchingUp ??= source.version()
    .then((version) => enqueue(() => version !== summary.version && refresh()))
    .finally(() => (catchingUp = null));
  return catchingUp;
}

onSummary(showQueue);
addEventListener("beforeunload", (event) => queue.changes && event.preventDefault());
