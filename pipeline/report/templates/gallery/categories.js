// The categories of one tier, each with its most typical images. Those of the default tier can be corrected.
const CARDS_AT_ONCE = 24;

function categoryCard(category, rank, tier, merging, onchange) {
  const { number, name, size, labels } = category;
  const isEditable = source.isLive && tier === summary.defaultTier;
  const strip = element("div", { className: "strip" });
  source.images({ tier, category: String(number) }, 0, 8).then(({ images }) => strip.append(...images.map((image) => pictureButton(image))));

  const naming = element("input", { value: name ?? "", placeholder: "Name it", ariaLabel: `Name of category ${number}`, id: `name-${number}` });
  // Not on "change", as the text may have been carried over from before the last refresh.
  const rename = () => {
    if (naming.isBeingTyped && naming.isConnected) save("rename", { category: number, name: naming.value });
    naming.isBeingTyped = false;
  };
  naming.oninput = () => (naming.isBeingTyped = true);
  naming.onkeydown = ({ key, isComposing }) => key === "Enter" && !isComposing && rename();
  naming.onblur = () => queueMicrotask(rename);
  const tick = element("input", { type: "checkbox", checked: merging.has(number), ariaLabel: `Merge category ${number}` });
  tick.onchange = () => {
    merging[tick.checked ? "add" : "delete"](number);
    onchange();
  };
  const finer = summary.tiers[tier + 1]?.filter(({ parent }) => parent === number).length;
  const card = element("article", { className: "card", id: `category-${number}` });
  fill(
    card,
    element("div", { className: "row" },
      element("h2", {}, element("span", { className: "swatch", style: `background: var(--colour-${rank}, var(--other))` }), `Category ${number}`),
      isEditable ? naming : element("b", {}, name ?? ""),
      isEditable ? element("label", { className: "note" }, tick, " Merge") : ""),
    strip,
    element("div", { className: "row" },
      button(counted(size, "image"), () => go({ screen: "browse", tier, category: number }), { className: "link" }),
      finer > 1 ? button(`${finer} finer`, () => go({ screen: "categories", tier: tier + 1, within: number }), { className: "link" }) : "",
      isEditable && size > 1 ? button("Split", () => save("split", { category: number }), { className: "link", id: `split-${number}` }) : "",
      ...labels.map(([label, share]) => element("span", { className: "chip" }, `${label} `, element("b", {}, `${Math.round(100 * share)}%`)))),
  );
  return card;
}

screens.categories = {
  title: "Categories",
  show(panel, tools) {
    const merging = new Set();
    panel.onscroll = () => remember("from", Math.round(panel.scrollTop));
    function showTools() {
      const merge = async () => (await save("merge", { categories: [...merging] })) && (merging.clear(), showTools());
      tools(
        tierChooser((tier) => go({ screen: "categories", tier })),
        place.within && button(`Inside category ${place.within} ✕`, () => go({ screen: "categories", tier: place.tier }), { className: "chip" }),
        merging.size > 1 && button(`Merge ${merging.size} categories`, merge, { className: "primary" }),
        note(summary.about, source.isLive && shownTier() !== summary.defaultTier ? ` Corrections are made in tier ${summary.defaultTier}.` : ""),
      );
    }
    return async () => {
      const [tier, cards, focused] = [shownTier(), element("div", { className: "cards" }), document.activeElement];
      for (const own of merging) if (!summary.tiers[tier].some(({ number }) => number === own)) merging.delete(own);
      const waiting = [...summary.tiers[tier].entries()].filter(([, { parent }]) => !place.within || parent === +place.within);
      const more = () => {
        cards.append(...waiting.splice(0, CARDS_AT_ONCE).map(([rank, category]) => categoryCard(category, rank, tier, merging, showTools)));
        return waiting.length > 0;
      };
      const top = +(place.from ?? 0);
      showTools();
      fill(panel, cards);
      while (more() && panel.scrollHeight < top + panel.clientHeight);
      panel.scrollTop = top;
      const again = document.getElementById(focused.id);
      again?.focus();
      if (again && focused.isBeingTyped) Object.assign(again, { value: focused.value, isBeingTyped: true });
      growing(panel, more);
    };
  },
};
