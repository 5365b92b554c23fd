// One branch of the tree of categories, with its size, labels and typical images. A category of the default tier can be corrected in it.
import { button, fill } from "app/dom.js";
import { amount, counted } from "app/format.js";
import { onKeys, repeatable } from "app/input.js";
import { navigate } from "app/router.js";
import { save } from "app/save_queue.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { pictureButton } from "app/widgets.js";
import { element } from "report/page.js";

// It saves on Enter, and when it is left. Escape takes back what was typed.
function nameBox(number) {
  const box = element("input", { placeholder: "Name it", ariaLabel: `Name of category ${number}`, id: `name-${number}`, autocomplete: "off" });
  let [stored, submitted] = ["", ""];
  async function rename() {
    if (box.value === submitted) return;
    const name = (submitted = box.value);
    if (!(await save("rename", { category: number, name })) && submitted === name) submitted = stored;
  }
  // A row that only moves gets the focus back at once.
  box.addEventListener("blur", () => queueMicrotask(() => document.activeElement !== box && rename()));
  onKeys(box, { Enter: rename, Escape: () => (box.value = submitted) });
  box.show = (name) => {
    if (name !== stored && box.value === submitted) box.value = submitted = name;
    stored = name;
  };
  return box;
}

// A list item. Its `show` takes the branch as it now is, its rank by size, and its children's rows if it is open.
export function branchRow({ key, tier, number }, onToggle, onTick) {
  const isDefault = tier === summary.defaultTier;
  const isEditable = source.isLive && isDefault;
  const [title, id] = isDefault ? [`Category ${number}`, number] : [`Tier ${tier}, category ${number}`, key];
  const [swatch, strip, facts] = [element("span", { className: "swatch" }), element("div", { className: "strip" }), element("div", { className: "row" })];
  const nameField = isEditable ? nameBox(number) : element(isDefault ? "b" : "span", { className: "name" });
  const tick = element("input", { type: "checkbox", ariaLabel: `Merge category ${number}`, onchange: () => onTick(number, tick.checked) });
  const opener = button("", () => onToggle(key), { className: "opener", id: `open-${id}` });
  const browse = button("", () => navigate({ screen: "browse", tier, category: number }), { className: "link", id: `browse-${id}` });
  const split = button("Split", () => save("split", { category: number }), { className: "link", id: `split-${id}` });
  const head = element("div", { className: isDefault ? "branch card" : "branch" },
    opener,
    element("div", { className: "about" },
      element("div", { className: "row" },
        element("h2", {}, isDefault ? swatch : "", title),
        nameField,
        isEditable ? repeatable(element("label", { className: "note" }, tick, " Merge"), tick.ariaLabel) : ""),
      facts),
    strip);
  const list = element("ul", { ariaLabel: `Inside ${title.toLowerCase()}` });
  const row = element("li", { id: `category-${id}`, tick }, head);

  function describe({ name, names, size, labels, parts }, rank) {
    if (isDefault) swatch.style.background = `var(--colour-${rank}, var(--other))`;
    if (isEditable) nameField.show(name ?? "");
    else nameField.textContent = names ? `includes ${names.join(", ")}` : name ?? "";
    opener.title = counted(parts, "finer category", "finer categories");
    Object.assign(opener, { hidden: !parts, textContent: amount(parts), ariaLabel: `${opener.title} in ${title.toLowerCase()}` });
    browse.textContent = counted(size, "image");
    const chips = labels.map(([label, share]) => element("span", { className: "chip" }, `${label} `, element("b", {}, `${Math.round(100 * share)}%`)));
    fill(facts, browse, isEditable && size > 1 && split, ...chips);
    const asked = row.branch;
    source.typical(asked).then((images) => {
      const pictured = images.map(({ id, digest }) => `${id} ${digest}`).join();
      if (asked === row.branch && pictured !== strip.pictured) fill(Object.assign(strip, { pictured }), ...images.map((image) => pictureButton(image)));
    });
  }

  row.show = (branch, rank, children) => {
    if (branch !== row.branch) describe((row.branch = branch), rank);
    opener.ariaExpanded = String((row.isOpen = !!children));
    fill(list, ...(children ?? []));
    fill(row, head, children && list);
    return row;
  };
  row.takeFocus = () => {
    (opener.hidden ? browse : opener).focus({ preventScroll: true });
    head.scrollIntoView({ block: "nearest" });
  };
  return row;
}
