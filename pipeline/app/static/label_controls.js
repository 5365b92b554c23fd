// The text box and buttons that give a label, in the action bar and in the viewer.
import { button, chooser } from "app/dom.js";
import { amount } from "app/format.js";
import { summary } from "app/summary.js";
import { element } from "report/page.js";

const MOST_LABEL_BUTTONS = 12;

export function acceptTitle(labels, selected = 1) {
  const sizes = new Map();
  for (const label of labels) sizes.set(label, (sizes.get(label) ?? 0) + 1);
  const named = [...sizes].sort((a, b) => b[1] - a[1]).map(([label, size]) => (selected > 1 ? `${label} (${amount(size)})` : label));
  return `Accept suggested: ${named.slice(0, 5).join(", ")}${named.length > 5 ? ` and ${named.length - 5} more` : ""}`;
}

// Enter on an empty box calls `whenEmpty`.
export function labelForm(give, whenEmpty) {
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
export function labelButtons(give, form) {
  const inUse = new Map(summary.labels);
  const commonest = [...summary.labels].sort((a, b) => b[1] - a[1]).slice(0, MOST_LABEL_BUTTONS).map(([label]) => label).sort();
  labelOrder = [...new Set([...labelOrder.filter((label) => inUse.has(label)), ...commonest])].slice(0, MOST_LABEL_BUTTONS);
  const others = summary.labels.filter(([label]) => !labelOrder.includes(label)).map(([label]) => [label, label]);
  return [
    ...labelOrder.map((label) => button(label, () => give(label), { className: "chip", ariaLabel: `Label as ${label}` })),
    others.length > 0 && chooser("Other labels", [["", "Other labels…"], ...others], "", (label) => (form.label.value = label)),
  ];
}
