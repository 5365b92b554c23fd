// Helpers that build and update elements. Text only ever becomes text nodes, never HTML.
import { element } from "report/page.js";

export const $ = (selector) => document.querySelector(selector);
export const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);
export const note = (...children) => element("p", { className: "note" }, ...children);

// What tells a control from the others, and stays when it is drawn again.
export const controlName = (control) => `${control.tagName} ${control.id || control.ariaLabel || control.textContent}`;

export function focusControl(parent, name) {
  [...parent.querySelectorAll("button, input, select")].find((own) => controlName(own) === name)?.focus({ preventScroll: true });
}

// Gives an element these children. Those that it has already stay untouched, and the focus stays with its control.
export function fill(parent, ...children) {
  const [wanted, focused] = [new Set(children.filter(Boolean)), document.activeElement];
  const hadFocus = parent.contains(focused);
  for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (hadFocus && document.activeElement !== focused) focusControl(parent, controlName(focused));
}

// `options` are pairs of value and text.
export function chooser(name, options, value, choose) {
  const select = element("select", { id: `choose-${name.toLowerCase()}`, ariaLabel: name, onchange: () => choose(select.value) });
  for (const [own, text] of options) select.append(element("option", { value: own }, text.replace(/ (?= )/g, "\u00a0"))); // or it would show two spaces as one
  select.value = value ?? "";
  return select;
}

// Appends the next part of a long list whenever its end comes near. `more` resolves to false after the last.
export async function appendOnScroll(parent, more) {
  const end = element("div");
  const observer = new IntersectionObserver(async ([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    observer.disconnect();
    if (end.isConnected && (await more())) observer.observe(end);
  }, { root: parent, rootMargin: "600px" });
  parent.append(end);
  observer.observe(end);
}
