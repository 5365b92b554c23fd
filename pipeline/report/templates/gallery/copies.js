// Sets of copies, side by side.
const SETS_AT_ONCE = 20;

function memberFigure(member) {
  const review = (decision) => () => save("review", { ids: [member.id], decision });
  const verdict = member.keep ? "To keep" : { identical: "Identical", copy: "Copy", similar: "Similar" }[member.kind];
  const caption = element("figcaption");
  fill(
    caption,
    element("b", {}, verdict), member.differs && `: ${member.differs}`, member.decided?.includes("discarded") && " (discarded)",
    element("span", { className: "line" }, `${amount(member.width)} × ${amount(member.height)}, ${fileSize(member.bytes)}`, member.label ? `, ${member.label}` : ""),
    element("span", { className: "path" }, member.path),
    source.isLive && !member.keep && element("div", { className: "row" },
      ...(member.kind === "similar"
        ? [button("Discard", review("discard"), { id: `discard-${member.id}` })]
        : [button("Keep this one", review("keep"), { id: `keep-${member.id}` }), button("Not a copy", review("separate"))])),
  );
  return element("figure", { className: member.keep ? "kept" : "" }, pictureButton(member, 2 * TILE_SIDE), caption);
}

function setCard({ size, members }, view) {
  const all = () => go({ screen: "browse", copies: members[0].id, ...view });
  const rest = size > members.length ? button(`All ${counted(size, "file")}`, all, { className: "link" }) : "";
  const card = element("article", { className: "card set", tabIndex: -1 });
  for (const member of members) card.append(memberFigure(member));
  card.append(rest);
  return card;
}

screens.copies = {
  title: "Copies",
  show(panel, tools) {
    const similar = !!place.similar;
    const view = { similar, at: Date.now() };
    panel.onscroll = () => remember("from", Math.round(panel.scrollTop));
    return async () => {
      const [sets, top] = [element("div", { className: "sets" }), +(place.from ?? 0)];
      const focused = [...panel.querySelectorAll(".set")].findIndex((set) => set.contains(document.activeElement));
      let found;
      const more = async () => {
        found = await source.copies(view, sets.children.length, SETS_AT_ONCE);
        sets.append(...found.sets.map((set) => setCard(set, view)));
        return sets.children.length < found.total;
      };
      let hasMore = await more();
      fill(panel, found.total ? sets : element("p", { className: "empty" }, "No copies were found."));
      while (hasMore && panel.isConnected && panel.scrollHeight < top + panel.clientHeight) hasMore = await more();
      panel.scrollTop = top;
      sets.children[focused]?.focus({ preventScroll: true });
      if (hasMore) growing(panel, more);
      tools(
        tab("Copies", !similar, { screen: "copies" }),
        tab("With similar frames", similar, { screen: "copies", similar: 1 }),
        element("span", { className: "note count" }, `${counted(found.files, "file")} in ${counted(found.total, "set")}`),
        downloadButton("copies", view),
        unseenWarning(found.unseen),
        note("pictier export --without-copies takes the one to keep of each set, and every similar frame. No file is ever deleted."),
      );
    };
  },
};
