// The selected images, and what can be done with them.
const selection = {
  chosen: new Map(), // each id, with any label that was suggested for it
  onchange: () => {},
  get size() { return this.chosen.size; },
  get ids() { return [...this.chosen.keys()]; },
  has(id) { return this.chosen.has(id); },
  add(choices) {
    for (const [id, suggestion] of choices) this.chosen.set(id, suggestion);
    this.changed();
  },
  toggle(id, suggestion) {
    if (this.chosen.delete(id)) this.changed();
    else this.add([[id, suggestion]]);
  },
  clear() {
    this.chosen.clear();
    this.changed();
  },
  changed() {
    showActions();
    this.onchange();
  },
};

function labelForm(ids, value = "") {
  const input = element("input", { name: "label", placeholder: "Label", ariaLabel: "Label", autocomplete: "off", required: true, value });
  input.setAttribute("list", "labels");
  const onsubmit = (event) => {
    event.preventDefault();
    save("label", { ids: ids(), labels: [input.value] });
  };
  return element("form", { onsubmit }, input, element("button", { className: "primary" }, "Label"));
}

function moveForm() {
  const categories = summary.tiers[summary.defaultTier].slice(0, 2000).map((category) => [category.number, categoryTitle(category)]);
  const select = chooser("Destination", [["", "To category…"], ["new", "A new one"], ...categories], "", () => {});
  select.required = true;
  const onsubmit = (event) => {
    event.preventDefault();
    save("move", { ids: selection.ids, category: select.value });
  };
  return element("form", { onsubmit }, select, element("button", {}, "Move"));
}

function showActions() {
  const bar = $("#actions");
  if (!selection.size) {
    if (bar.contains(document.activeElement)) $("main [tabindex]")?.focus();
    bar.hidden = true;
    return bar.replaceChildren();
  }
  if (bar.hidden) {
    const review = (decision, finding) => () => save("review", { ids: selection.ids, decision, finding });
    const accept = () => save("label", { ids: selection.ids, labels: [...selection.chosen.values()], overwrite: !place.suggested });
    fill(
      bar,
      element("b"),
      button("Accept suggested", accept, { id: "accept", className: "primary" }),
      labelForm(() => selection.ids),
      button("Clear label", () => save("clear", { ids: selection.ids })),
      moveForm(),
      place.finding && button("Dismiss", review("dismiss", place.finding), { title: "Nothing is wrong with them" }),
      place.copies && button("Keep", review("keep")),
      place.copies && button("Not a copy", review("separate")),
      button("Discard", review("discard"), { title: "Leave them out of exports. No file is deleted." }),
      place.reviewed && button("Forget decisions", review("clear")),
      button("✕", () => selection.clear(), { ariaLabel: "Select none" }),
    );
    bar.hidden = false;
  }
  bar.firstChild.textContent = `${amount(selection.size)} selected`;
  $("#accept").hidden = ![...selection.chosen.values()].every(Boolean);
}
