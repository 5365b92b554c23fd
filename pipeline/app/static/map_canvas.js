// Draws the map on a canvas, and handles zooming, panning and marking a region.
import { onKeys } from "app/input.js";
import { navigate, route, setParameter, shownTier } from "app/router.js";
import { selection } from "app/selection.js";
import { source } from "app/source.js";
import { element, TINY_SIDE } from "report/page.js";

const MAP_MARGIN = 36;
const MOST_ZOOM = 400;
const MOST_MAP_PICTURES = 600; // held at once

export class MapCanvas {
  pictures = new Map();
  pinned = [];
  pointers = new Map(); // where each finger, or the pressed mouse, now is
  region = null;
  selects = false;

  constructor(panel, onregion) {
    const [x, y, scale] = (route.zoom ?? "").split(",").map(Number);
    this.centre(x || 0.5, y || 0.5, scale || 1);
    this.onregion = onregion;
    this.canvas = element("canvas", { tabIndex: 0, role: "application", ariaLabel: "Map. Arrows pan, plus and minus zoom, 0 shows it all, and Enter selects what is in view." });
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 12 : 400)), event.offsetX, event.offsetY);
    };
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.drag(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.release(event);
    this.canvas.onclick = (event) => this.click(event);
    onKeys(this.canvas, {
      ArrowLeft: () => this.pan(80, 0), ArrowRight: () => this.pan(-80, 0), ArrowUp: () => this.pan(0, 80), ArrowDown: () => this.pan(0, -80),
      "+": () => this.zoom(1.5), "=": () => this.zoom(1.5), "-": () => this.zoom(1 / 1.5), 0: () => this.fit(), Enter: () => this.selectInView(),
    });
    panel.append(this.canvas);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  // `coloured` are the categories that get a colour, in the order of the colours.
  show(points, coloured) {
    Object.assign(this, { points, coloured });
    for (const [address, image] of this.pictures) if (!image.naturalWidth) this.pictures.delete(address); // to try again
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

  // The view never leaves the map.
  centre(x, y, scale) {
    this.scale = Math.max(1, Math.min(scale, MOST_ZOOM));
    const edge = this.scale === 1 ? 0.5 : 0.25 / this.scale;
    [this.x, this.y] = [x, y].map((value) => Math.max(edge, Math.min(value, 1 - edge)));
  }

  moveTo(x, y, scale) {
    this.centre(x, y, scale);
    setParameter("zoom", [this.x, this.y, this.scale].map((value) => value.toFixed(4)));
    this.redraw();
  }

  fit() {
    this.moveTo(0.5, 0.5, 1);
  }

  // The point at x and y stays there.
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const [[across, down], scale] = [this.toMap(x, y), Math.max(1, Math.min(this.scale * factor, MOST_ZOOM))];
    this.moveTo(across + ((this.x - across) * this.scale) / scale, down + ((this.y - down) * this.scale) / scale, scale);
  }

  pan(right, down) {
    this.moveTo(this.x - right / this.spans[0], this.y - down / this.spans[1], this.scale);
  }

  mark(a, b) {
    const [[x0, y0], [x1, y1]] = [this.toMap(...a), this.toMap(...b)];
    this.region = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)].map((value) => +value.toFixed(4));
    this.redraw();
  }

  selectInView() {
    this.mark([4, 4], [this.canvas.clientWidth - 4, this.canvas.clientHeight - 4]);
    if (this.points) this.onregion(this.region);
  }

  // One pointer pans or marks a region. A second one makes it a pinch.
  press({ pointerId, offsetX, offsetY, shiftKey, button }) {
    if (button || !this.points) return;
    this.canvas.setPointerCapture(pointerId);
    this.pointers.set(pointerId, [offsetX, offsetY]);
    if (this.pointers.size === 1) this.gesture = { start: [offsetX, offsetY], selects: this.selects || shiftKey, region: this.region };
    else [this.gesture, this.region] = [{ ...this.gesture, hasMoved: true, selects: false }, this.gesture.region];
  }

  drag({ pointerId, offsetX: x, offsetY: y }) {
    const { pointers, gesture } = this;
    if (!pointers.has(pointerId) || !(gesture.hasMoved ||= Math.hypot(x - gesture.start[0], y - gesture.start[1]) > 4)) return;
    const [lastX, lastY] = pointers.get(pointerId);
    const [, other] = [...pointers].find(([id]) => id !== pointerId) ?? [];
    pointers.set(pointerId, [x, y]);
    if (gesture.selects) return this.mark(gesture.start, [x, y]);
    if (other) {
      const [before, after] = [Math.hypot(lastX - other[0], lastY - other[1]), Math.hypot(x - other[0], y - other[1])];
      if (before && after) this.zoom(after / before, (lastX + other[0]) / 2, (lastY + other[1]) / 2);
    }
    this.pan((x - lastX) / pointers.size, (y - lastY) / pointers.size);
  }

  release({ pointerId }) {
    if (this.pointers.delete(pointerId) && this.gesture.hasMoved && this.gesture.selects) this.onregion(this.region);
  }

  click({ offsetX, offsetY }) {
    const hit = this.pinned.find(({ x, y }) => Math.max(Math.abs(x - offsetX), Math.abs(y - offsetY)) <= this.side / 2);
    if (hit && !this.gesture?.hasMoved) navigate({ ...route, image: hit.id });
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
    const colours = new Map(this.coloured.map(({ number }, rank) => [number, style.getPropertyValue(`--colour-${rank}`)]));
    const [other, { ids, digests, across, down, tiers }, dot] = [style.getPropertyValue("--other"), this.points, this.points.ids.length > 20_000 ? 2.5 : 4];
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.side = Math.round(Math.min(ids.length < 60 ? 72 : 44, Math.max(30, width / 16)) * Math.min(2, this.scale ** 0.3));
    const [cell, cells, categories] = [this.side * 1.7, new Map(), tiers[shownTier()]];
    for (const n of this.order) {
      const [x, y] = toCanvas(across[n], down[n]);
      if (x < 0 || y < 0 || x > width || y > height) continue;
      const [colour, alpha] = [colours.get(categories[n]) ?? other, !selection.isEmpty && !selection.chosen.has(ids[n]) ? 0.15 : 1];
      [pen.fillStyle, pen.globalAlpha] = [colour, 0.75 * alpha];
      pen.fillRect(x - dot / 2, y - dot / 2, dot, dot);
      const [column, row] = [(across[n] * wide) / cell, (down[n] * tall) / cell];
      const key = Math.floor(column) * 1e6 + Math.floor(row);
      const src = !cells.has(key) && source.picture({ id: ids[n], digest: digests[n] }, 96);
      if (src) cells.set(key, { id: ids[n], src, x, y, colour, alpha });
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

  drawPicture(pen, { src, x, y, colour, alpha }) {
    const image = this.pictures.get(src) ?? element("img", { src, onload: () => this.redraw() });
    this.pictures.delete(src);
    this.pictures.set(src, image);
    if (this.pictures.size > MOST_MAP_PICTURES) this.pictures.delete(this.pictures.keys().next().value);
    const longer = Math.max(image.naturalWidth, image.naturalHeight);
    if (!longer) return;
    const [width, height] = [image.naturalWidth, image.naturalHeight].map((length) => (length * this.side) / longer);
    [pen.fillStyle, pen.globalAlpha, pen.imageSmoothingEnabled] = [colour, alpha, longer > TINY_SIDE];
    pen.fillRect(x - width / 2 - 2, y - height / 2 - 2, width + 4, height + 4);
    pen.drawImage(image, x - width / 2, y - height / 2, width, height);
  }
}
