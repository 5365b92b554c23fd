// The selected images.
import { activeScreen } from "app/router.js";
import { queue, save } from "app/save_queue.js";

export class ImageSelection {
  chosen = new Map(); // by id, each image as it was shown: its digest, and any suggested label
  ranged = []; // the ids that the last range added
  pending = null; // while some are still being fetched

  get isEmpty() { return !this.chosen.size && !this.pending; }
  get images() { return [...this.chosen.values()]; }
  get suggested() { return this.images.filter(({ suggestion }) => suggestion); }

  // In these, `choices` are images, or a promise of them.
  toggle(choices) {
    return this.change(choices, (ready) => {
      this.ranged = [];
      for (const image of ready) if (!this.chosen.delete(image.id)) this.chosen.set(image.id, image);
    });
  }

  // A range that is stretched takes the place of the last one, so it can shrink too.
  addRange(choices, isStretched = false) {
    return this.change(choices, (ready) => {
      if (isStretched) for (const id of this.ranged) this.chosen.delete(id);
      this.ranged = ready.map(({ id }) => id).filter((id) => !this.chosen.has(id));
      for (const image of ready) this.chosen.set(image.id, image);
    });
  }

  change(choices, apply) {
    if (this.pending || choices instanceof Promise) {
      const own = (this.pending = Promise.all([choices, this.pending]).then(([ready]) => apply(ready)).finally(() => {
        if (this.pending === own) this.pending = null;
        if (selection === this) showSelection();
      }));
    } else apply(choices);
    showSelection();
  }
}

export let selection = new ImageSelection();
export const beingSaved = new Set(); // of selections
const listeners = [];

export function select(next = new ImageSelection()) {
  selection = next;
  showSelection();
}

// The change takes the selection with it at once. Whatever is ticked from then on is for the next change.
export async function saveSelection(what, bodyOf) {
  const [taken, screen] = [selection, activeScreen];
  beingSaved.add(taken);
  select();
  const done = await save(what, async () => {
    await taken.pending;
    return bodyOf(taken);
  }, { onRefusal: ({ stale = [] }) => stale.forEach((id) => taken.chosen.delete(id)) });
  beingSaved.delete(taken);
  select(!done && activeScreen === screen && selection.isEmpty && !queue.changes ? taken : selection);
}

export function onSelection(listener) {
  listeners.push(listener);
}

function showSelection() {
  activeScreen.showSelection?.();
  for (const listener of listeners) listener();
}
