// Sets of copies, side by side.
import { appendOnScroll, button, fill, note } from "app/dom.js";
import { amount, counted, fileSize } from "app/format.js";
import { activeScreen, navigate, rememberScrolling, route } from "app/router.js";
import { asShown, queue, save } from "app/save_queue.js";
import { source } from "app/source.js";
import { downloadButton, pictureButton, tab, TILE_SIDE, unseenWarning } from "app/widgets.js";
import { element } from "report/page.js";

const SETS_AT_ONCE = 20;
const LIKENESS = { identical: "Identical", copy: "Copy", variant: "Variant", similar: "Similar" };

// Its buttons keep their places whatever is decided, so a second click does what the first did.
function memberFigure({ exported, kind, differs, ...member }) {
  const isDiscarded = !!member.decided?.includes("discarded");
  const decide = (text, decision, isMoot) => button(text, () => {
    if (!isMoot || queue.changes) save("review", { images: asShown([member]), decision });
  }, { id: `${decision}-${member.id}`, ariaDisabled: String(isMoot) });
  const likeness = [(!exported || differs || ["variant", "similar"].includes(kind)) && LIKENESS[kind], differs].filter(Boolean).join(": ");
  const caption = element("figcaption");
  fill(
    caption,
    element("b", { className: "line verdict" }, exported ? "Will be exported" : isDiscarded ? "Discarded" : "Will be left out"),
    source.isLive && element("div", { className: "decisions" },
      decide("Keep this one", "keep", exported), decide("Discard", "discard", isDiscarded), decide("Not a copy", "separate", exported || isDiscarded)),
    likeness && element("span", { className: "likeness" }, likeness),
    element("span", { className: "line" }, `${amount(member.width)} × ${amount(member.height)}, ${fileSize(member.bytes)}`),
    member.label && element("span", { className: "line" }, "Labelled ", element("b", {}, member.label)),
    element("span", { className: "path" }, member.path),
  );
  return element("figure", { className: exported ? "kept" : "" }, pictureButton(member, 2 * TILE_SIDE), caption);
}

function setCard({ size, members }, view) {
  const all = () => navigate({ screen: "browse", copies: members[0].id, ...view });
  const rest = size > members.length ? button(`All ${counted(size, "file")}`, all, { className: "link" }) : "";
  const card = element("article", { className: "card set", tabIndex: -1 });
  for (const member of members) card.append(memberFigure(member));
  card.append(rest);
  return card;
}

export const copiesScreen = {
  title: "Copies",
  show(panel, tools) {
    const similar = !!route.similar;
    const view = { similar, at: Date.now() };
    const [sets, order] = [element("div", { className: "sets" }), new Map()];
    rememberScrolling(panel);
    // The server puts the one to keep first. Here each file stays where it was first shown.
    function cardOf({ size, members }) {
      for (const { id } of members) if (!order.has(id)) order.set(id, order.size);
      return setCard({ size, members: [...members].sort((a, b) => order.get(a.id) - order.get(b.id)) }, view);
    }
    return async () => {
      const cards = [];
      let found;
      const fetchMore = async () => {
        found = await source.copies(view, cards.length, SETS_AT_ONCE);
        cards.push(...found.sets.map(cardOf));
        return cards.length < found.total;
      };
      const more = async () => {
        const { turn } = activeScreen;
        const hasMore = await fetchMore();
        if (turn === activeScreen.turn) fill(sets, ...cards);
        return hasMore;
      };
      let hasMore = await fetchMore();
      while (hasMore && cards.length < sets.children.length) hasMore = await fetchMore();
      const top = sets.isConnected ? panel.scrollTop : +(route.from ?? 0);
      const focused = [...sets.children].findIndex((set) => set.contains(document.activeElement));
      fill(sets, ...cards);
      fill(panel, found.total ? sets : element("p", { className: "empty" }, "No copies were found."));
      while (hasMore && panel.isConnected && panel.scrollHeight < top + panel.clientHeight) hasMore = await more();
      panel.scrollTop = top;
      if (focused >= 0 && !sets.contains(document.activeElement)) (cards[focused] ?? cards.at(-1))?.focus({ preventScroll: true });
      if (hasMore) appendOnScroll(panel, more);
      tools(
        tab("Copies", !similar, () => ({ screen: "copies" })),
        tab("With similar frames", similar, () => ({ screen: "copies", similar: 1 })),
        element("span", { className: "note count" }, `${counted(found.files, "file")} in ${counted(found.total, "set")}`),
        downloadButton("copies", view),
        unseenWarning(found.unseen),
        note("Copies show the same picture, and an export without copies keeps one of them for each label. A variant shows the same scene with something changed, and is exported unless you discard it. No file is ever deleted."),
      );
    };
  },
};
