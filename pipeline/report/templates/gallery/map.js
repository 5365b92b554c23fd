// The map: similar images lie together. It zooms and pans, and a region of it can be selected.
const MAP_MARGIN = 36;
const MOST_MAP_PICTURES = 600; // held at once

function idsInRegion({ ids, across, down }, [left, top, right, bottom]) {
  return ids.filter((_, n) => across[n] >= left && across[n] <= right && down[n] >= top && down[n] <= bottom);
}

class ImageMap {
  pictures = new Map();
  pinned = [];
  region = null;
  selects = false;

  constructor(panel, onregion) {
    [this.x, this.y, this.scale] = (place.zoom ?? "0.5,0.5,1").split(",").map(Number);
    this.onregion = onregion;
    this.canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Map. Arrows pan, plus and minus zoom, and Enter selects what is in view." });
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 12 : 400)), event.offsetX, event.offsetY);
    };
    this.canvas.onpointerdown = (event) => this.drag(event);
    this.canvas.onkeydown = (event) => this.press(event);
    panel.append(this.canvas);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  show(points) {
    this.points = points;
    // A fixed shuffle decides which images get a picture, so that the same ones stay as the map moves.
    const shuffled = (n) => Math.imul(points.ids[n], 2654435761) >>> 0;
    this.order = points.ids.map((_, n) => n).sort((a, b) => shuffled(a) - shuffled(b));
    this.redraw();
  }

  get spans() {
    return [this.canvas.clientWidth, this.canvas.clientHeight].map((length) => (length - 2 * MAP_MARGIN) * this.scale);
  }

  toMap(x, y) {
    return [this.x + (x - this.canvas.clientWidth / 2) / this.spans[0], this.y + (y - this.canvas.clientHeight / 2) / this.spans[1]];
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = this.toMap(x, y);
    this.scale = Math.max(1, Math.min(this.scale * factor, 400));
    const after = this.toMap(x, y);
    this.pan((after[0] - before[0]) * this.spans[0], (after[1] - before[1]) * this.spans[1]);
  }

  pan(right, down) {
    const within = (value) => Math.max(0, Math.min(value, 1));
    [this.x, this.y] = [within(this.x - right / this.spans[0]), within(this.y - down / this.spans[1])];
    remember("zoom", [this.x, this.y, this.scale].map((value) => value.toFixed(4)));
    this.redraw();
  }

  mark(a, b) {
    const [[x0, y0], [x1, y1]] = [this.toMap(...a), this.toMap(...b)];
    this.region = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)].map((value) => +value.toFixed(4));
    this.redraw();
  }

  drag(down) {
    const [start, selects] = [[down.offsetX, down.offsetY], this.selects || down.shiftKey];
    let [last, hasMoved] = [start, false];
    this.canvas.setPointerCapture(down.pointerId);
    this.canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
      if (!(hasMoved ||= Math.hypot(x - start[0], y - start[1]) > 4)) return;
      if (selects) this.mark(start, [x, y]);
      else this.pan(x - last[0], y - last[1]);
      last = [x, y];
    };
    this.canvas.onpointerup = this.canvas.onpointercancel = ({ type }) => {
      this.canvas.onpointermove = this.canvas.onpointerup = this.canvas.onpointercancel = null;
      if (hasMoved && selects) this.onregion(this.region);
      const hit = this.pinned.find(({ x, y }) => Math.max(Math.abs(x - start[0]), Math.abs(y - start[1])) <= this.side / 2);
      if (!hasMoved && hit && type === "pointerup") go({ ...place, image: hit.id });
    };
  }

  press(event) {
    const selectInView = () => {
      this.mark([4, 4], [this.canvas.clientWidth - 4, this.canvas.clientHeight - 4]);
      this.onregion(this.region);
    };
    const action = {
      ArrowLeft: () => this.pan(80, 0), ArrowRight: () => this.pan(-80, 0), ArrowUp: () => this.pan(0, 80), ArrowDown: () => this.pan(0, -80),
      "+": () => this.zoom(1.5), "=": () => this.zoom(1.5), "-": () => this.zoom(1 / 1.5), Enter: selectInView,
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.points && this.canvas.isConnected && this.draw());
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const [pen, style, [wide, tall]] = [this.canvas.getContext("2d"), getComputedStyle(this.canvas), this.spans];
    const toCanvas = (across, down) => [width / 2 + (across - this.x) * wide, height / 2 + (down - this.y) * tall];
    const colours = new Map(summary.tiers[shownTier()].slice(0, 20).map(({ number }, rank) => [number, style.getPropertyValue(`--colour-${rank}`)]));
    const [other, { ids, across, down, tiers }, dot] = [style.getPropertyValue("--other"), this.points, this.points.ids.length > 20_000 ? 2.5 : 4];
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.side = Math.round(Math.min(ids.length < 60 ? 72 : 44, Math.max(30, width / 16)) * Math.min(2, this.scale ** 0.3));
    const [cell, cells, categories] = [this.side * 1.7, new Map(), tiers[shownTier()]];
    for (const n of this.order) {
      const [x, y] = toCanvas(across[n], down[n]);
      if (x < 0 || y < 0 || x > width || y > height) continue;
      const [colour, alpha] = [colours.get(categories[n]) ?? other, selection.size && !selection.has(ids[n]) ? 0.15 : 1];
      [pen.fillStyle, pen.globalAlpha] = [colour, 0.75 * alpha];
      pen.fillRect(x - dot / 2, y - dot / 2, dot, dot);
      const [column, row] = [(across[n] * wide) / cell, (down[n] * tall) / cell];
      const key = Math.floor(column) * 1e6 + Math.floor(row);
      if (!cells.has(key) && source.picture({ id: ids[n] }, 96)) cells.set(key, { id: ids[n], x, y, colour, alpha });
    }
    this.pinned = [];
    for (const point of cells.values()) {
      if (this.pinned.every(({ x, y }) => Math.max(Math.abs(x - point.x), Math.abs(y - point.y)) > 1.15 * this.side)) this.pinned.push(point);
    }
    for (const point of this.pinned) this.drawPicture(pen, point);
    if (this.region) {
      const [[left, top], [right, bottom]] = [toCanvas(...this.region.slice(0, 2)), toCanvas(...this.region.slice(2))];
      [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [1, style.getPropertyValue("--accent"), 2];
      pen.strokeRect(left, top, right - left, bottom - top);
    }
  }

  drawPicture(pen, { id, x, y, colour, alpha }) {
    const image = this.pictures.get(id) ?? element("img", { src: source.picture({ id }, 96), onload: () => this.redraw() });
    this.pictures.delete(id);
    this.pictures.set(id, image);
    if (this.pictures.size > MOST_MAP_PICTURES) this.pictures.delete(this.pictures.keys().next().value);
    const longer = Math.max(image.naturalWidth, image.naturalHeight);
    if (!longer) return;
    const [width, height] = [image.naturalWidth, image.naturalHeight].map((length) => (length * this.side) / longer);
    [pen.fillStyle, pen.globalAlpha, pen.imageSmoothingEnabled] = [colour, alpha, longer > TINY_SIDE];
    pen.fillRect(x - width / 2 - 2, y - height / 2 - 2, width + 4, height + 4);
    pen.drawImage(image, x - width / 2, y - height / 2, width, height);
  }
}

screens.map = {
  title: "Map",
  show(panel, tools) {
    const map = new ImageMap(panel, (region) => {
      selection.chosen.clear();
      if (source.isLive) selection.add(idsInRegion(map.points, region).map((id) => [id]));
      showTools();
    });
    const legend = element("div", { className: "legend" });
    panel.append(legend);
    selection.onchange = () => {
      if (!selection.size) map.region = null;
      map.redraw();
    };
    function showTools() {
      const toggle = () => {
        map.selects = !map.selects;
        showTools();
      };
      const sample = map.points.ids.length < summary.count ? ` It shows a sample of ${amount(map.points.ids.length)}.` : "";
      tools(
        tierChooser((tier) => go({ ...place, tier })),
        button("+", () => map.zoom(1.5), { ariaLabel: "Zoom in" }),
        button("−", () => map.zoom(1 / 1.5), { ariaLabel: "Zoom out" }),
        button("Select a region", toggle, { id: "select-region", ariaPressed: String(map.selects), title: "Or hold Shift and drag" }),
        map.region && button("Browse the region", () => go({ screen: "browse", region: map.region?.join() })),
        note("Similar images lie together. Distances between far groups mean little.", sample),
      );
    }
    return async () => {
      map.show(await source.map());
      showTools();
      fill(legend, ...summary.tiers[shownTier()].slice(0, 20).map((category, rank) => element(
        "button",
        { className: "chip", onclick: () => go({ screen: "browse", tier: shownTier(), category: category.number }) },
        element("span", { className: "swatch", style: `background: var(--colour-${rank})` }),
        categoryTitle(category),
      )));
    };
  },
};
