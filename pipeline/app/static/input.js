// Rules for keys and clicks, so that none is lost and none lands on a target that it was not meant for.

const LONGEST_PRESS = 1000; // ms

// Calls the action that a key names, such as "Enter", "l" or "Ctrl+z".
// A text box keeps every key but Escape, unless the actions are its own. A list box keeps those without Ctrl.
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const { key = "", shiftKey, target: focused } = event;
    const hasControl = event.ctrlKey || event.metaKey;
    const isTyped = focused.matches("input:not([type=checkbox])") || (focused.matches("select") && !hasControl);
    if (event.defaultPrevented || event.isComposing || event.altKey || (isTyped && focused !== target && key !== "Escape")) return;
    const action = actions[(hasControl ? (shiftKey && key.length === 1 ? "Ctrl+Shift+" : "Ctrl+") : "") + (key.length === 1 ? key.toLowerCase() : key)];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

// Marks a control for which two quick clicks mean twice. The name stays when the control is drawn again.
export function repeatable(control, name) {
  control.dataset.repeats = name;
  return control;
}

function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

// Otherwise a double click is one click, or its second would land on whatever the first has put there.
let lastClicked;
addEventListener("click", (event) => {
  const name = event.target.closest?.("[data-repeats]")?.dataset.repeats;
  if (event.detail <= 1) lastClicked = name;
  else if (name === undefined || name !== lastClicked) ignore(event);
}, true);

// The same for an Enter that is held down.
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("[data-repeats]")) ignore(event);
}, true);

// The server's answers wait for this. A click is lost if its target is drawn again between press and release.
export let pressEnded;
addEventListener("pointerdown", ({ target }) => {
  if (!target.closest?.("button, figure, input, label")) return;
  pressEnded = new Promise((end) => {
    const listening = new AbortController();
    const release = () => {
      listening.abort();
      setTimeout(end); // after the click
    };
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release, { capture: true, signal: listening.signal });
    setTimeout(release, LONGEST_PRESS);
  });
}, true);
