// The bar that appears while images are selected, with what can be done to them.
import { $, button, chooser, fill } from "app/dom.js";
import { amount, categoryTitle } from "app/format.js";
import { acceptTitle, labelButtons, labelForm } from "app/label_controls.js";
import { activeScreen, focusScreen, route } from "app/router.js";
import { asShown } from "app/save_queue.js";
import { onSelection, saveSelection, select, selection } from "app/selection.js";
import { onSummary, summary } from "app/summary.js";
import { element } from "report/page.js";

export function acceptSuggested() {
  if (!selection.pending && !selection.suggested.length) return;
  const overwrite = !route.suggested;
  saveSelection("label", ({ suggested }) => {
    if (!suggested.length) throw new Error("None of these images has a suggested label.");
    return { images: asShown(suggested), labels: suggested.map(({ suggestion }) => suggestion), overwrite };
  });
}

function moveForm() {
  const categories = summary.categories.slice(0, 2000).map((category) => [category.number, categoryTitle(category)]);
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

function showActionBar() {
  const bar = $("#actions");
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
      route.suggested && button("Select all up to here", () => activeScreen.grid.selectRange(0, activeScreen.grid.cursor), { title: "Or press Shift+Home" }),
      button("", acceptSuggested, { id: "accept", className: "primary", title: "Or press Ctrl+Enter" }),
      labelForm(labelSelection),
      button("Clear label", () => saveSelection("clear", ({ images }) => ({ images: asShown(images) }))),
      moveForm(),
      route.finding && button("Dismiss", review("dismiss", route.finding), { title: "Stop reporting this finding for these images" }),
      route.copies && button("Keep", review("keep")),
      route.copies && button("Not a copy", review("separate")),
      button("Discard", review("discard"), { title: "Leave them out of exports. No file is deleted." }),
      route.reviewed && button("Forget decisions", review("clear")),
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

onSelection(showActionBar);
onSummary(showLabelButtons);
