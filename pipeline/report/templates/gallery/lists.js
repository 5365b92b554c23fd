// The screens that are a grid of images: Browse, Label and Check.
const FINDINGS = {
  leak: "Leaks", conflicting_labels: "Conflicting labels", wrong_label: "Wrong labels", blank: "Blank", dark: "Dark",
  bright: "Bright", blurred: "Blurred", tiny: "Tiny", outlier: "Outliers",
};
const RANKED_BY = {
  text: (text) => `Like “${text}”`,
  name: (name) => `Named “${name}”`, region: () => "A region of the map", copies: () => "One set of copies",
  exported: (folder) => `To be exported to ${folder}`,
};
let grid = null;

function showGrid(panel, view, captionLines, whenEmpty) {
  const empty = element("p", { className: "empty", hidden: true });
  panel.append(empty);
  const own = (grid = new Grid(panel, view, captionLines));
  drawn.showSelection = () => {
    if (selection.isEmpty) own.anchorAt(own.cursor);
    own.draw();
  };
  return async () => {
    await own.load();
    empty.textContent = whenEmpty();
    empty.hidden = own.total > 0;
    return [
      element("span", { className: "note count" }, counted(own.total, "image")),
      source.isLive && own.total > 0 && button("Select all", () => own.selectRange(0, own.total - 1)),
      downloadButton("images", view),
    ];
  };
}

function filters() {
  const narrow = (changes) => go({ ...place, from: undefined, ...changes });
  const categories = summary.tiers[shownTier()] ?? [];
  const folders = summary.folders.slice(1);
  const labelled = place.unlabelled ? "none" : place.reviewed ? "reviewed" : place.label && `=${place.label}`;
  const withSize = (text, size) => `${text} (${amount(size)})`;
  return [
    tierChooser((tier) => narrow({ tier, category: undefined })),
    chooser("Category", [
      ["", "All categories"],
      ...categories.filter(({ number }, rank) => rank < 3000 || number === +place.category).map((own) => [own.number, withSize(categoryTitle(own), own.size)]),
    ], place.category, (category) => narrow({ category })),
    chooser("Labels", [
      ["", "All labels"],
      ["none", withSize("No label", summary.unlabelled)],
      ...(source.isLive ? [["reviewed", "With a decision of yours"]] : []),
      ...summary.labels.map(([label, size]) => [`=${label}`, withSize(label, size)]),
    ], labelled, (value) => narrow({
      label: value.startsWith("=") ? value.slice(1) : undefined,
      unlabelled: value === "none" ? 1 : undefined,
      reviewed: value === "reviewed" ? 1 : undefined,
    })),
    folders.length > 0 && chooser("Folder", [
      ["", "All folders"],
      ...folders.map(([folder, size, title]) => [folder, withSize(title, size)]),
    ], place.folder, (folder) => narrow({ folder })),
    ...Object.entries(RANKED_BY).filter(([name]) => place[name]).map(([name, words]) =>
      button(`${words(place[name])} ✕`, () => narrow({ [name]: undefined, layout: name === "region" ? undefined : place.layout }), { className: "chip" })),
  ];
}

// The picture that was searched by, and how far the search went.
function searchTools({ query, searched, total }) {
  const reach = searched ? `Only the ${amount(searched)} nearest were searched, and the filters apply to those.`
    : `The ${amount(total)} nearest of the images that fit the filters.`;
  const chip = query && button(`Like ${fileName(query.path)} ✕`, () => go({ ...place, from: undefined, like: undefined, upload: undefined }), { id: "query", className: "chip" });
  chip?.prepend(picture(query));
  return [chip, (query || place.text) && element("p", { className: "reach" }, reach)];
}

// `next` gives its place.
function tab(text, isCurrent, next) {
  return button(text, () => go(next()), { id: `tab-${text.split(" (")[0]}`, className: "chip", ariaPressed: String(isCurrent) });
}

screens.browse = {
  title: "Browse",
  show(panel, tools) {
    const isRanked = ["like", "upload", "text", "copies"].some((name) => place[name]);
    const update = showGrid(panel, viewOf(place), isRanked ? 2 : 1, () => "No image fits.");
    const sample = summary.pictured < summary.count && note(
      `This page has pictures of ${amount(summary.pictured)} of the ${amount(summary.count)} images`,
      summary.listed < summary.count ? ` and names ${amount(summary.listed)}` : "", ". pictier open shows them all.");
    const lost = summary.unreadable > 0 && note(
      `${counted(summary.unreadable, "image")} could not be read. If the files have moved, run pictier add with their new folder.`);
    return async () => {
      if (!grid.list) tools(...filters());
      const more = await update();
      const [query, reach] = searchTools(grid);
      tools(query, ...filters(), ...more, reach, sample, lost);
    };
  },
};

screens.label = {
  title: source.isLive ? "Label" : "Picks",
  start: () => ({ at: Date.now(), ...(source.isLive && summary.labels.length && summary.toLabel ? { suggested: 1 } : { pick: 40 }) }),
  show(panel, tools) {
    const whenEmpty = () => (!place.suggested ? "There is nothing left to pick."
      : summary.toLabel ? "Label a few images first, and then ask again." : "Every image has a label.");
    const update = showGrid(panel, viewOf(place), 3, whenEmpty);
    const fresh = (view) => ({ screen: "label", at: Date.now(), ...view });
    const tabs = () => (source.isLive ? [
      tab("Label first", !place.suggested, () => fresh({ pick: place.pick ?? 40 })),
      tab("Suggested", !!place.suggested, () => fresh({ suggested: 1 })),
      place.pick && chooser("Picks", [20, 40, 100, 200, 500].map((n) => [n, `${n} picks`]), place.pick, (pick) => go(fresh({ pick }))),
      button("Ask again", () => go(fresh(place.pick ? { pick: place.pick } : { suggested: 1 }))),
    ] : []);
    const help = note(place.suggested
      ? "The surest first. Tick the last one that is right, select all up to there, and accept them."
      : "A varied few, which stand for all the others. Their labels teach the most.");
    return async () => {
      if (!grid.list) tools(...tabs(), help);
      const more = await update();
      tools(...tabs(), ...more, help);
    };
  },
};

screens.check = {
  title: "Check",
  start: () => ({ at: Date.now() }),
  show(panel, tools) {
    const { finding, at = 0 } = place;
    const update = finding && finding !== "skipped" && showGrid(panel, viewOf(place), finding.includes("label") ? 5 : 4, () => "Nothing is left of this kind.");
    return async () => {
      const sizes = { ...(await source.findings(at)), skipped: summary.skippedCount };
      if (!panel.isConnected) return;
      const kinds = Object.entries({ ...FINDINGS, skipped: "Skipped files" }).filter(([kind]) => sizes[kind] || kind === finding);
      if (!finding && kinds.length) return void go({ ...place, finding: kinds[0][0] }, "replaceState");
      const tabs = kinds.map(([kind, title]) => tab(`${title} (${amount(sizes[kind] ?? 0)})`, kind === finding, () => ({ screen: "check", at, finding: kind })));
      const again = source.isLive && button("Check again", () => go({ screen: "check", at: Date.now() }));
      if (!finding) fill(panel, element("p", { className: "empty" }, "Nothing was found."));
      if (finding === "skipped") {
        fill(panel, element("dl", { className: "skipped" }, ...summary.skipped.flatMap(([path, reason]) => [element("dt", {}, path), element("dd", {}, reason)])));
      }
      const more = update ? await update() : [];
      const help = source.isLive && update && note("The worst first. Select some to label, discard or dismiss them.");
      tools(...tabs, again, ...more.slice(1), unseenWarning(sizes.unseen), help);
    };
  },
};
