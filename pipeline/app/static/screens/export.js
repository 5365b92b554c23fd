// What an export will put in each folder, and the button that does it.
import { button, fill } from "app/dom.js";
import { counted } from "app/format.js";
import { navigate, route } from "app/router.js";
import { save } from "app/save_queue.js";
import { labelScreen } from "app/screens/image_lists.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { pictureButton, tab, TILE_SIDE } from "app/widgets.js";
import { element } from "report/page.js";

let exportFolder; // as it was last typed

function folderCard({ name, size, images }, view) {
  return element("article", { className: "card folder" },
    element("div", { className: "row" },
      element("h2", {}, name),
      button(counted(size, "image"), () => navigate({ screen: "browse", exported: name, ...view }), { className: "link", id: `folder-${name}` })),
    element("div", { className: "strip" }, ...images.map((image) => pictureButton(image, TILE_SIDE, "lazy"))));
}

function exportRemarks({ discarded, copies, missing, unlabelled }) {
  const leftOut = [
    copies && counted(copies, "copy", "copies"),
    discarded && `${counted(discarded, "image")} that you discarded`,
    missing && `${counted(missing, "file")} that changed or can't be found`,
  ].filter(Boolean);
  return [
    element("p", {}, leftOut.length ? `Left out: ${leftOut.join(", ")}.` : "Nothing is left out.", " The originals stay as they are. An earlier export in that folder is brought up to date."),
    unlabelled > 0 && element("p", { className: "warning" },
      `${counted(unlabelled, "image")} with no label will go to _unlabelled. A suggestion is no label until you accept it. `,
      button("Label them", () => navigate({ screen: "label", ...labelScreen.start() }), { className: "link" })),
  ];
}

export const exportScreen = {
  title: "Export",
  start: () => ({ by: summary.labels.length ? "label" : "category", without_copies: 1 }),
  show(panel, tools) {
    const view = { by: route.by ?? "label", ...(route.without_copies && { without_copies: 1 }) };
    const folder = element("input", { id: "export-folder", required: true, spellcheck: false, autocomplete: "off" });
    const start = element("button", { className: "primary" });
    const [remarks, result, cards] = ["remarks", "result", "cards"].map((className) => element("div", { className }));
    let shown;
    folder.addEventListener("input", () => (exportFolder = folder.value));
    const onsubmit = async (event) => {
      event.preventDefault();
      const body = { folder: folder.value, by: view.by, without_copies: !!view.without_copies, version: shown.version, at: Date.now() };
      result.textContent = "";
      result.textContent = (await save("export", body, { refusal: "Not exported." })) ?? "";
    };
    const form = element("form", { onsubmit }, element("label", { htmlFor: folder.id }, "To the folder"), folder, start);
    const plan = element("div", { className: "plan" }, form, result, remarks);
    const option = (text, isCurrent, changes) => tab(text, isCurrent, () => ({ screen: "export", ...view, ...changes }));
    return async () => {
      tools(
        option("By label", view.by === "label", { by: "label" }),
        option("By category", view.by === "category", { by: "category" }),
        element("span", { className: "gap" }),
        option("Without copies", !!view.without_copies, { without_copies: 1 }),
        option("With copies", !view.without_copies, { without_copies: undefined }),
      );
      const found = await source.exportPreview(view);
      if (found.version !== shown?.version) result.textContent = "";
      if (!shown) folder.value = exportFolder ?? found.folder;
      shown = found;
      start.textContent = `Export ${counted(found.folders.reduce((sum, { size }) => sum + size, 0), "image")}`;
      fill(remarks, ...exportRemarks(found));
      fill(cards, ...found.folders.map((own) => folderCard(own, view)));
      fill(panel, plan, cards);
    };
  },
};
