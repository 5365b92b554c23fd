// The selected images, and what can be done with them.
const MOST_LABEL_BUTTONS = 12;

class ImageSelection {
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

let selection = new ImageSelection();
const beingSaved = new Set(); // of selections

function select(next = new ImageSelection()) {
  selection = next;
  showSelection();
}

// The change takes the selection with it at once. Whatever is ticked from then on is for the next change.
async function saveSelection(what, bodyOf) {
  const [taken, screen] = [selection, drawn];
  beingSaved.add(taken);
  select();
  const done = await save(what, async () => {
    await taken.pending;
    return bodyOf(taken);
  }, { onRefusal: ({ stale = [] }) => stale.forEach((id) => taken.chosen.delete(id)) });
  beingSaved.delete(taken);
  select(!done && drawn === screen && selection.isEmpty && !queue.changes ? taken : selection);
}

function acceptSuggested() {
  if (!selection.pending && !selection.suggested.length) return;
  const overwrite = !place.suggested;
  saveSelection("label", ({ suggested }) => {
    if (!suggested.length) throw new Error("None of these images has a suggested label.");
    return { images: asShown(suggested), labels: suggested.map(({ suggestion }) => suggestion), overwrite };
  });
}

function acceptTitle(labels, selected = 1) {
  const sizes = new Map();
  for (const label of labels) sizes.set(label, (sizes.get(label) ?? 0) + 1);
  const named = [...sizes].sort((a, b) => b[1] - a[1]).map(([label, size]) => (selected > 1 ? `${label} (${amount(size)})` : label));
  return `Accept suggested: ${named.slice(0, 5).join(", ")}${named.length > 5 ? ` and ${named.length - 5} more` : ""}`;
}

// Enter on an empty box calls `whenEmpty`.
function labelForm(give, whenEmpty) {
  const input = element("input", { name: "label", placeholder: "Label", ariaLabel: "Label", autocomplete: "off" });
  input.setAttribute("list", "labels");
  const onsubmit = (event) => {
    event.preventDefault();
    const label = input.value.trim();
    input.value = "";
    if (label) give(label);
    else if (whenEmpty) whenEmpty();
    else input.focus();
  };
  return element("form", { onsubmit }, input, element("button", { className: "primary" }, "Label"));
}

// The labels in use, for the mouse. A new one goes last, so that no button moves from under the pointer.
let labelOrder = [];
function labelButtons(give, form) {
  const inUse = new Map(summary.labels);
  const commonest = [...summary.labels].sort((a, b) => b[1] - a[1]).slice(0, MOST_LABEL_BUTTONS).map(([label]) => label).sort();
  labelOrder = [...new Set([...labelOrder.filter((label) => inUse.has(label)), ...commonest])].slice(0, MOST_LABEL_BUTTONS);
  const others = summary.labels.filter(([label]) => !labelOrder.includes(label)).map(([label]) => [label, label]);
  return [
    ...labelOrder.map((label) => button(label, () => give(label), { className: "chip", ariaLabel: `Label as ${label}` })),
    others.length > 0 && chooser("Other labels", [["", "Other labels…"], ...others], "", (label) => (form.label.value = label)),
  ];
}

function moveForm() {
  const categories = summary.tiers[summary.defaultTier].slice(0, 2000).map((category) => [category.number, categoryTitle(category)]);
  const destination = chooser("Destination", [["", "To category…"], ["new", "A new one"], ...categories], "", () => {});
  destination.required = true;
  const onsubmit = (event) => {
    event.preventDefault();
    const category = destination.value;
    saveSelection("move", ({ images }) => ({ images: asShown(images), category }));
  };
  return element("form", { onsubmit }, destination, element("button", {}, "Move"));
}

const labelSelection = (label) => saveSelection("label", ({ images }) => ({ images: asShown(images), labels: [label] }));

function showLabelButtons() {
  if (!$("#actions").hidden) fill($("#actions .labels"), ...labelButtons(labelSelection, $("#actions form")));
}

function showSelection() {
  const bar = $("#actions");
  drawn.showSelection?.();
  if (selection.isEmpty) {
    if (bar.contains(document.activeElement)) focusScreen();
    bar.hidden = true;
    return bar.replaceChildren();
  }
  if (bar.hidden) {
    const review = (decision, finding) => () => saveSelection("review", ({ images }) => ({ images: asShown(images), decision, finding }));
    fill(
      bar,
      element("b"),
      place.suggested && button("Select all up to here", () => grid.selectRange(0, grid.cursor), { title: "Or press Shift+Home" }),
      button("", acceptSuggested, { id: "accept", className: "primary", title: "Or press Ctrl+Enter" }),
      labelForm(labelSelection),
      button("Clear label", () => saveSelection("clear", ({ images }) => ({ images: asShown(images) }))),
      moveForm(),
      place.finding && button("Dismiss", review("dismiss", place.finding), { title: "Nothing is wrong with them" }),
      place.copies && button("Keep", review("keep")),
      place.copies && button("Not a copy", review("separate")),
      button("Discard", review("discard"), { title: "Leave them out of exports. No file is deleted." }),
      place.reviewed && button("Forget decisions", review("clear")),
      button("✕", () => select(), { id: "select-none", ariaLabel: "Select none" }),
      element("div", { className: "labels" }),
    );
    bar.hidden = false;
    showLabelButtons();
  }
  const [{ size }, labels] = [selection.chosen, selection.suggested.map(({ suggestion }) => suggestion)];
  bar.firstChild.textContent = selection.pending ? "Selecting…" : `${amount(size)} selected`;
  Object.assign($("#accept"), { hidden: !labels.length, textContent: acceptTitle(labels, size) });
}
