// The categories of one tier, each with its most typical images. Those of the default tier can be corrected.
import { appendOnScroll, button, fill, note } from "app/dom.js";
import { counted } from "app/format.js";
import { onKeys, repeatable } from "app/input.js";
import { navigate, rememberScrolling, route, shownTier } from "app/router.js";
import { save } from "app/save_queue.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { pictureButton, tierChooser } from "app/widgets.js";
import { element } from "report/page.js";

const CARDS_AT_ONCE = 24;

// It saves on Enter, and when it is left. Escape takes back what was typed.
function nameBox(number) {
  const box = element("input", { placeholder: "Name it", ariaLabel: `Name of category ${number}`, id: `name-${number}`, autocomplete: "off" });
  let [stored, submitted] = ["", ""];
  async function rename() {
    if (box.value === submitted) return;
    const name = (submitted = box.value);
    if (!(await save("rename", { category: number, name })) && submitted === name) submitted = stored;
  }
  // A card that only moves gets the focus back at once.
  box.addEventListener("blur", () => queueMicrotask(() => document.activeElement !== box && rename()));
  onKeys(box, { Enter: rename, Escape: () => (box.value = submitted) });
  box.show = (name) => {
    if (name !== stored && box.value === submitted) box.value = submitted = name;
    stored = name;
  };
  return box;
}

// A card lasts as long as its screen, so that typing in it goes on while another change is saved.
function categoryCard(number, tier, merging, onchange) {
  const isEditable = source.isLive && tier === summary.defaultTier;
  const [swatch, strip, facts] = [element("span", { className: "swatch" }), element("div", { className: "strip" }), element("div", { className: "row" })];
  const title = isEditable ? nameBox(number) : element("b");
  const tick = element("input", { type: "checkbox", ariaLabel: `Merge category ${number}` });
  tick.onchange = () => {
    merging[tick.checked ? "add" : "delete"](number);
    onchange();
  };
  const card = element("article", { className: "card", id: `category-${number}`, tick },
    element("div", { className: "row" },
      element("h2", {}, swatch, `Category ${number}`),
      title,
      isEditable ? repeatable(element("label", { className: "note" }, tick, " Merge"), tick.ariaLabel) : ""),
    strip,
    facts);
  card.show = ({ name, size, labels }, rank) => {
    const finer = summary.tiers[tier + 1]?.filter(({ parent }) => parent === number).length;
    swatch.style.background = `var(--colour-${rank}, var(--other))`;
    if (isEditable) title.show(name ?? "");
    else title.textContent = name ?? "";
    source.images({ tier, category: String(number) }, 0, 8).then(({ images }) => {
      const pictured = images.map(({ id, digest }) => `${id} ${digest}`).join();
      if (pictured !== strip.pictured) fill(Object.assign(strip, { pictured }), ...images.map((image) => pictureButton(image)));
    });
    fill(
      facts,
      button(counted(size, "image"), () => navigate({ screen: "browse", tier, category: number }), { className: "link", id: `browse-${number}` }),
      finer > 1 && button(`${finer} finer`, () => navigate({ screen: "categories", tier: tier + 1, within: number }), { className: "link" }),
      isEditable && size > 1 && button("Split", () => save("split", { category: number }), { className: "link", id: `split-${number}` }),
      ...labels.map(([label, share]) => element("span", { className: "chip" }, `${label} `, element("b", {}, `${Math.round(100 * share)}%`))),
    );
    return card;
  };
  return card;
}

export const categoriesScreen = {
  title: "Categories",
  show(panel, tools) {
    const [tier, merging, made, cards] = [shownTier(), new Set(), new Map(), element("div", { className: "cards" })];
    if (!summary.tiers[tier]) return () => Promise.reject(new Error(`There is no tier ${route.tier}.`));
    rememberScrolling(panel);
    function merge() {
      save("merge", { categories: [...merging] });
      for (const number of merging) made.get(number).tick.checked = false;
      merging.clear();
      showTools();
    }
    function showTools() {
      tools(
        tierChooser((tier) => navigate({ screen: "categories", tier })),
        route.within && button(`Inside category ${route.within} ✕`, () => navigate({ screen: "categories", tier: route.tier }), { className: "chip" }),
        merging.size > 1 && button(`Merge ${merging.size} categories`, merge, { className: "primary" }),
        note(summary.about, source.isLive && tier !== summary.defaultTier ? ` Corrections are made in tier ${summary.defaultTier}.` : ""),
      );
    }
    function cardOf([rank, category]) {
      if (!made.has(category.number)) made.set(category.number, categoryCard(category.number, tier, merging, showTools));
      return made.get(category.number).show(category, rank);
    }
    return async () => {
      for (const own of merging) if (!summary.tiers[tier].some(({ number }) => number === own)) merging.delete(own);
      const waiting = [...summary.tiers[tier].entries()].filter(([, { parent }]) => !route.within || parent === +route.within);
      const more = () => {
        cards.append(...waiting.splice(0, CARDS_AT_ONCE).map(cardOf));
        return waiting.length > 0;
      };
      const top = cards.isConnected ? panel.scrollTop : +(route.from ?? 0);
      showTools();
      fill(cards, ...waiting.splice(0, Math.max(CARDS_AT_ONCE, cards.children.length)).map(cardOf));
      fill(panel, cards);
      while (panel.scrollHeight < top + panel.clientHeight && more());
      panel.scrollTop = top;
      appendOnScroll(panel, more);
    };
  },
};
