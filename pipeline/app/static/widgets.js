// Pictures and controls that several screens share.
import { button, chooser } from "app/dom.js";
import { counted } from "app/format.js";
import { navigate, route, shownTier } from "app/router.js";
import { catchUp } from "app/save_queue.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { element } from "report/page.js";

export const TILE_SIDE = devicePixelRatio > 1.4 ? 280 : 170;

// `image` has an id and a digest, or an upload's key.
export function picture(image, side = TILE_SIDE, loading = "eager") {
  const [tile, src] = [element("div", { className: "tile" }), source.picture(image, side)];
  const onerror = () => {
    tile.classList.add("failed");
    tile.replaceChildren("can't be read");
    if (source.isLive && !summary.away) catchUp().catch(() => {}); // its file may have changed
  };
  tile.load = () => {
    tile.classList.remove("failed");
    tile.replaceChildren(src ? element("img", { loading, src, alt: "", draggable: false, onerror }) : src === null ? "can't be read" : "not pictured");
  };
  tile.load();
  return tile;
}

export function retryPictures() {
  for (const tile of document.querySelectorAll(".tile.failed")) tile.load();
}

// A picture that opens the viewer.
export function pictureButton(image, side, loading) {
  const onclick = () => navigate({ ...route, image: image.id });
  return element("button", { className: "plain", title: image.path, ariaLabel: image.path, onclick }, picture(image, side, loading));
}

export function tierChooser(choose) {
  const options = summary.tierSizes.map((size, tier) => [tier, `Tier ${tier}: ${counted(size, "category", "categories")}`]);
  return options.length > 1 && chooser("Tier", options, shownTier(), choose);
}

export function downloadButton(name, parameters) {
  return source.isLive && button("Download CSV", async () => {
    const href = URL.createObjectURL(await source.table(name, parameters));
    element("a", { href, download: `${name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

export function unseenWarning(count) {
  const text = `${counted(count, "image")} could not be looked at. Mount their folder, or sync, and look again.`;
  return count > 0 && element("p", { className: "warning" }, text);
}

// `next` returns the route that it leads to.
export function tab(text, isCurrent, next) {
  return button(text, () => navigate(next()), { id: `tab-${text.split(" (")[0]}`, className: "chip", ariaPressed: String(isCurrent) });
}
