// The screens that are a grid of images: Browse, Label and Check.
import { button, chooser, fill, note } from "app/dom.js";
import { amount, categoryTitle, counted, fileName } from "app/format.js";
import { Grid } from "app/grid.js";
import { activeScreen, navigate, route, shownTier, viewOf } from "app/router.js";
import { selection } from "app/selection.js";
import { source } from "app/source.js";
import { categoriesIn, summary } from "app/summary.js";
import { downloadButton, picture, tab, tierChooser, unseenWarning } from "app/widgets.js";
import { element } from "report/page.js";

const FINDINGS = {
  leak: "Leaks", conflicting_labels: "Conflicting labels", wrong_label: "Wrong labels", blank: "Blank", dark: "Dark",
  bright: "Bright", blurred: "Blurred", tiny: "Tiny", outlier: "Outliers",
};
const RANKED_BY = {
  text: (text) => `Like “${text}”`,
  name: (name) => `Named “${name}”`, region: () => "A region of the map", copies: () => "One set of copies",
  exported: (folder) => `To be exported to ${folder}`,
};

function showGrid(panel, view, captionLines, whenEmpty) {
  const empty = element("p", { className: "empty", hidden: true });
  panel.append(empty);
  const own = (activeScreen.grid = new Grid(panel, view, captionLines));
  activeScreen.showSelection = () => {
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

function filters(categories) {
  const narrow = (changes) => navigate({ ...route, from: undefined, ...changes });
  const folders = summary.folders.slice(1);
  const labelled = route.unlabelled ? "none" : route.reviewed ? "reviewed" : route.label && `=${route.label}`;
  const withSize = (text, size) => `${text} (${amount(size)})`;
  return [
    tierChooser((tier) => narrow({ tier, category: undefined })),
    chooser("Category", [
      ["", "All categories"],
      ...categories.filter(({ number }, rank) => rank < 3000 || number === +route.category).map((own) => [own.number, withSize(categoryTitle(own), own.size)]),
    ], route.category, (category) => narrow({ category })),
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
    ], route.folder, (folder) => narrow({ folder })),
    ...Object.entries(RANKED_BY).filter(([name]) => route[name]).map(([name, words]) =>
      button(`${words(route[name])} ✕`, () => narrow({ [name]: undefined, layout: name === "region" ? undefined : route.layout }), { className: "chip" })),
  ];
}

// The picture that was searched by, and how far the search went.
function searchTools({ query, searched, total }) {
  const reach = searched ? `Only the ${amount(searched)} nearest were searched, and the filters apply to those.`
    : `The ${amount(total)} nearest of the images that fit the filters.`;
  const chip = query && button(`Like ${fileName(query.path)} ✕`, () => navigate({ ...route, from: undefined, like: undefined, upload: undefined }), { id: "query", className: "chip" });
  chip?.prepend(picture(query));
  return [chip, (query || route.text) && element("p", { className: "reach" }, reach)];
}

export const browseScreen = {
  title: "Browse",
  show(panel, tools) {
    const isRanked = ["like", "upload", "text", "copies"].some((name) => route[name]);
    const update = showGrid(panel, viewOf(route), isRanked ? 2 : 1, () => "No image matches the filters.");
    const { grid } = activeScreen;
    const sample = summary.pictured < summary.count && note(
      `This page has pictures of ${amount(summary.pictured)} of the ${amount(summary.count)} images`,
      summary.listed < summary.count ? ` and names ${amount(summary.listed)}` : "", ". pictier open shows them all.");
    const lost = summary.unreadable > 0 && note(
      `${counted(summary.unreadable, "image")} could not be read. If the files have moved, run pictier add with their new folder.`);
    return async () => {
      const categories = await categoriesIn(shownTier());
      if (!grid.list) tools(...filters(categories));
      const more = await update();
      const [query, reach] = searchTools(grid);
      tools(query, ...filters(categories), ...more, reach, sample, lost);
    };
  },
};

export const labelScreen = {
  title: source.isLive ? "Label" : "Picks",
  start: () => ({ at: Date.now(), ...(source.isLive && summary.labels.length && summary.toLabel ? { suggested: 1 } : { pick: 40 }) }),
  show(panel, tools) {
    const whenEmpty = () => (!route.suggested ? "There is nothing left to pick."
      : summary.toLabel ? "Label a few images first, and then ask again." : "Every image has a label.");
    const update = showGrid(panel, viewOf(route), 3, whenEmpty);
    const { grid } = activeScreen;
    const fresh = (view) => ({ screen: "label", at: Date.now(), ...view });
    const tabs = () => (source.isLive ? [
      tab("Label first", !route.suggested, () => fresh({ pick: route.pick ?? 40 })),
      tab("Suggested", !!route.suggested, () => fresh({ suggested: 1 })),
      route.pick && chooser("Picks", [20, 40, 100, 200, 500].map((n) => [n, `${n} picks`]), route.pick, (pick) => navigate(fresh({ pick }))),
      button("Ask again", () => navigate(fresh(route.pick ? { pick: route.pick } : { suggested: 1 }))),
    ] : []);
    const help = note(route.suggested
      ? "The most confident suggestions come first. Tick the last one that is right, select all up to there, and accept them."
      : "These images are a varied sample of the collection. Label them first to get the best suggestions for the rest.");
    return async () => {
      if (!grid.list) tools(...tabs(), help);
      const more = await update();
      tools(...tabs(), ...more, help);
    };
  },
};

export const checkScreen = {
  title: "Check",
  start: () => ({ at: Date.now() }),
  show(panel, tools) {
    const { finding, at = 0 } = route;
    const update = finding && finding !== "skipped" && showGrid(panel, viewOf(route), finding.includes("label") ? 5 : 4, () => "No findings of this kind are left.");
    return async () => {
      const sizes = { ...(await source.findings(at)), skipped: summary.skippedCount };
      if (!panel.isConnected) return;
      const kinds = Object.entries({ ...FINDINGS, skipped: "Skipped files" }).filter(([kind]) => sizes[kind] || kind === finding);
      if (!finding && kinds.length) return void navigate({ ...route, finding: kinds[0][0] }, "replaceState");
      const tabs = kinds.map(([kind, title]) => tab(`${title} (${amount(sizes[kind] ?? 0)})`, kind === finding, () => ({ screen: "check", at, finding: kind })));
      const again = source.isLive && button("Check again", () => navigate({ screen: "check", at: Date.now() }));
      if (!finding) fill(panel, element("p", { className: "empty" }, "Nothing was found."));
      if (finding === "skipped") {
        fill(panel, element("dl", { className: "skipped" }, ...summary.skipped.flatMap(([path, reason]) => [element("dt", {}, path), element("dd", {}, reason)])));
      }
      const more = update ? await update() : [];
      const help = source.isLive && update && note("The most serious findings come first. Select images to relabel them, discard them or dismiss the finding.");
      tools(...tabs, again, ...more.slice(1), unseenWarning(sizes.unseen), help);
    };
  },
};
