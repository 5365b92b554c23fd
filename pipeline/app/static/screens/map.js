// The Map screen: similar images lie together, and a region of them can be selected or browsed.
import { button, fill, note } from "app/dom.js";
import { amount, categoryTitle } from "app/format.js";
import { repeatable } from "app/input.js";
import { MapCanvas } from "app/map_canvas.js";
import { imagesInRegion } from "app/map_region.js";
import { activeScreen, navigate, route, shownTier } from "app/router.js";
import { ImageSelection, select, selection } from "app/selection.js";
import { source } from "app/source.js";
import { categoriesIn, summary } from "app/summary.js";
import { tierChooser } from "app/widgets.js";
import { element } from "report/page.js";

export const mapScreen = {
  title: "Map",
  show(panel, tools) {
    const map = new MapCanvas(panel, (region) => {
      const inside = new ImageSelection();
      if (source.isLive) inside.chosen = new Map(imagesInRegion(map.points, region).map((image) => [image.id, image]));
      select(inside);
      if (!source.isLive || !inside.isEmpty) Object.assign(map, { region, layout: map.points.layout });
      showTools();
    });
    const legend = element("div", { className: "legend" });
    panel.append(legend);
    activeScreen.showSelection = () => {
      if (selection.isEmpty) map.region = null;
      map.redraw();
      if (map.points) showTools();
    };
    function showTools() {
      const toggle = () => {
        map.selects = !map.selects;
        showTools();
      };
      const sample = map.points.ids.length < summary.count ? ` It shows a sample of ${amount(map.points.ids.length)}.` : "";
      tools(
        tierChooser((tier) => navigate({ ...route, tier })),
        repeatable(button("+", () => map.zoom(1.5), { ariaLabel: "Zoom in" }), "zoom in"),
        repeatable(button("−", () => map.zoom(1 / 1.5), { ariaLabel: "Zoom out" }), "zoom out"),
        button("Fit", () => map.fit(), { title: "Show the whole map (0)" }),
        button("Select a region", toggle, { id: "select-region", ariaPressed: String(map.selects), title: "Or hold Shift and drag" }),
        button("Browse the region", () => navigate({ screen: "browse", region: map.region.join(), layout: map.layout }), { disabled: !map.region || !map.layout }),
        note("Similar images are close together. The distances between separate clusters are not meaningful.", sample),
      );
    }
    return async () => {
      const coloured = (await categoriesIn(shownTier())).slice(0, 20);
      map.show(await source.map(), coloured);
      showTools();
      fill(legend, ...coloured.map((category, rank) => element(
        "button",
        { className: "chip", onclick: () => navigate({ screen: "browse", tier: shownTier(), category: category.number }) },
        element("span", { className: "swatch", style: `background: var(--colour-${rank})` }),
        categoryTitle(category),
      )));
    };
  },
};
