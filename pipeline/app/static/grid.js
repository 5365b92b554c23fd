// A virtual grid of images: only the tiles on the screen and the pages around them are held.
// All of its pages come from one version of the list, so an index always means the image that is shown there.
import { fill } from "app/dom.js";
import { fileName } from "app/format.js";
import { onKeys, repeatable } from "app/input.js";
import { navigate, refresh, route, setParameter } from "app/router.js";
import { enqueue } from "app/save_queue.js";
import { beingSaved, selection } from "app/selection.js";
import { source } from "app/source.js";
import { picture } from "app/widgets.js";
import { element } from "report/page.js";

const PAGE = 120;
const KEPT_PAGES = 12;
const GAP = 8;
const TALLEST = 8e6; // browsers cap an element's height, so a longer grid scrolls faster than its rows

const pageOf = (index) => Math.floor(index / PAGE);

export class Grid {
  pages = new Map();
  tiles = new Map();
  total = 0;
  loads = 0;
  isStretching = false; // whether the next range with Shift takes the place of the last

  constructor(panel, view, captionLines) {
    const first = Math.max(0, Math.floor(+route.from) || 0);
    Object.assign(this, { view, captionLines, first, cursor: first, anchor: first });
    this.sheet = element("div", { className: "sheet" });
    this.box = element("div", { className: "images", role: "listbox", tabIndex: 0, ariaLabel: "Images" }, this.sheet);
    this.box.ariaMultiSelectable = String(source.isLive);
    this.box.onscroll = () => this.draw();
    this.box.onclick = (event) => this.click(event);
    onKeys(this.box, this.keys());
    panel.append(this.box);
    new ResizeObserver(() => this.box.isConnected && this.list && this.layOut()).observe(this.box);
  }

  // Fetches all that it needs first, and then changes at once. The view and the cursor stay with their images.
  async load() {
    const turn = ++this.loads;
    const pageAt = (index) => source.images(this.view, pageOf(index) * PAGE, PAGE);
    const fetched = new Map([[pageOf(this.first), await pageAt(this.first)]]);
    const [{ list, total, query, searched }] = fetched.values();
    const held = list === this.list ? [] : [...this.pages.values()].flatMap(({ images = [] }) => images.map(({ id }) => id));
    const places = held.length ? await source.places(this.view, held) : null;
    const follow = (index) => Math.max(0, Math.min(places ? this.placeIn(places, index) : index, total - 1));
    // Images that come back above the first one push it down, so that they are seen.
    const top = () => Math.min(this.first, follow(this.first));
    for (const index of this.list ? [top(), top() + this.tiles.size, follow(this.cursor)] : []) {
      if (index < total && !fetched.has(pageOf(index))) fetched.set(pageOf(index), await pageAt(index));
    }
    if (turn !== this.loads) return;
    if ([...fetched.values()].some((page) => page.list !== list)) return this.load();
    const [first, cursor, anchor] = [top(), follow(this.cursor), follow(this.anchor)];
    const hasMoved = !this.list || first !== this.first;
    Object.assign(this, { list, total, query, searched, first, cursor, anchor, pages: fetched });
    this.layOut(hasMoved);
  }

  // Where the image at that index is in a new list. If it has left, where the next one is.
  placeIn(places, index) {
    for (let next = index; this.at(next); next++) if (this.at(next).id in places) return places[this.at(next).id];
    let before = index;
    while (this.at(before - 1) && !(this.at(before - 1).id in places)) before--;
    return this.at(before - 1) ? places[this.at(before - 1).id] + 1 : before;
  }

  page(number) {
    const pages = this.pages;
    if (!pages.has(number)) {
      const page = {};
      page.loaded = source.images(this.view, number * PAGE, PAGE).then(({ list, images }) => {
        if (pages !== this.pages || !this.box.isConnected) return;
        if (list !== this.list) return void enqueue(refresh);
        page.images = images;
        this.draw();
      }, (error) => {
        pages.delete(number);
        throw error;
      });
      pages.set(number, page);
      const farthest = [...pages.keys()].sort((a, b) => Math.abs(b - number) - Math.abs(a - number));
      for (const old of farthest.slice(0, -KEPT_PAGES)) pages.delete(old);
    }
    return pages.get(number).loaded;
  }

  at(index) {
    return this.pages.get(pageOf(index))?.images?.[index % PAGE];
  }

  indexOf(id) {
    for (const [number, { images }] of this.pages) {
      const index = images?.findIndex((image) => image.id === id) ?? -1;
      if (index >= 0) return number * PAGE + index;
    }
    return -1;
  }

  layOut(hasMoved = false) {
    const [width, before] = [this.sheet.clientWidth, this.columns];
    const least = Math.min(this.captionLines > 1 ? 190 : 140, width / (this.captionLines > 1 ? 2.2 : 3.3));
    this.columns = Math.max(1, Math.floor((width + GAP) / (least + GAP)));
    this.side = (width + GAP) / this.columns - GAP;
    this.rowHeight = Math.round(this.side + 17 * this.captionLines + 4 + GAP);
    const [height, seen] = [Math.ceil(this.total / this.columns) * this.rowHeight, this.box.clientHeight];
    this.sheet.style.height = `${Math.min(height, TALLEST)}px`;
    this.speed = height > TALLEST ? (height - seen) / (TALLEST - seen) : 1;
    if (hasMoved || before !== this.columns) this.box.scrollTop = (Math.floor(this.first / this.columns) * this.rowHeight) / this.speed;
    this.draw();
  }

  draw() {
    if (!this.box.isConnected || !this.list) return;
    const top = this.box.scrollTop * this.speed;
    const start = Math.max(0, Math.floor(top / this.rowHeight) - 1) * this.columns;
    const stop = Math.min(this.total, (Math.ceil((top + this.box.clientHeight) / this.rowHeight) + 1) * this.columns);
    this.first = Math.round(top / this.rowHeight) * this.columns;
    if (this.first !== +(route.from ?? 0)) setParameter("from", this.first);
    const [old, missing] = [this.tiles, new Set()];
    this.tiles = new Map();
    for (let index = start; index < stop; index++) {
      const image = this.at(index);
      if (!image) {
        missing.add(pageOf(index));
        continue;
      }
      const tile = old.get(image.id)?.image === image ? old.get(image.id) : this.tile(image, index, old.get(image.id));
      tile.style.width = `${this.side}px`;
      tile.style.left = `${(index % this.columns) * (this.side + GAP)}px`;
      tile.style.top = `${Math.floor(index / this.columns) * this.rowHeight - top + this.box.scrollTop}px`;
      tile.ariaSelected = String(selection.chosen.has(image.id));
      tile.classList.toggle("saving", [...beingSaved].some(({ chosen }) => chosen.has(image.id)));
      tile.classList.toggle("cursor", index === this.cursor);
      this.tiles.set(image.id, tile);
      if (!tile.isConnected) this.sheet.append(tile);
    }
    for (const [id, tile] of old) if (this.tiles.get(id) !== tile) tile.remove();
    this.box.setAttribute("aria-activedescendant", `image-${this.cursor}`);
    // Not at once, or dragging the scroll bar would ask for every page on the way.
    clearTimeout(this.timer);
    if (missing.size) this.timer = setTimeout(() => missing.forEach((number) => this.page(number)), 30);
  }

  tile(image, index, earlier) {
    const words = [image.label, ...(image.decided ?? [])].filter(Boolean).join(" · ");
    const suggested = image.suggestion && `Suggested: ${image.suggestion}`;
    const caption = element("figcaption");
    fill(
      caption,
      element("span", { className: "line" }, words && element("b", {}, `${words} `), fileName(image.path)),
      suggested && element("b", { className: "line suggestion" }, suggested),
      image.note && element("span", { className: "remark" }, image.note),
    );
    const tile = element("figure", { id: `image-${index}`, role: "option", image, index }, earlier?.image.digest === image.digest ? earlier.firstChild : picture(image), caption);
    tile.title = tile.ariaLabel = [image.path, words, suggested, image.note].filter(Boolean).join("\n");
    if (source.isLive) tile.append(element("span", { className: "tick" }));
    return repeatable(tile, `image ${image.id}`);
  }

  click(event) {
    const tile = event.target.closest("figure");
    if (!tile) return;
    const selects = event.ctrlKey || event.metaKey || !selection.isEmpty || event.target.matches(".tick");
    if (source.isLive && event.shiftKey) return this.stretchTo(tile.index);
    this.anchorAt(tile.index);
    if (source.isLive && selects) selection.toggle(this.choices(tile.index, 1));
    else this.open();
  }

  keys() {
    const screenful = () => this.columns * Math.max(1, Math.floor(this.box.clientHeight / this.rowHeight));
    const move = (step) => ({ shiftKey }) => {
      const index = Math.max(0, Math.min(this.cursor + step(), this.total - 1));
      if (shiftKey && source.isLive) this.stretchTo(index);
      else this.anchorAt(index);
      this.showCursor();
    };
    const toggle = () => {
      this.anchorAt(this.cursor);
      selection.toggle(this.choices(this.cursor, 1));
      this.showCursor();
    };
    const actions = {
      ArrowLeft: move(() => -1), ArrowRight: move(() => 1), ArrowUp: move(() => -this.columns), ArrowDown: move(() => this.columns),
      PageUp: move(() => -screenful()), PageDown: move(screenful), Home: move(() => -this.total), End: move(() => this.total),
      Enter: () => this.open(),
      ...(source.isLive && { " ": toggle, "Ctrl+a": () => this.selectRange(0, this.total - 1) }),
    };
    return Object.fromEntries(Object.entries(actions).map(([key, action]) => [key, (event) => this.total && action(event)]));
  }

  anchorAt(index) {
    this.cursor = this.anchor = index;
    this.isStretching = false;
  }

  stretchTo(index) {
    const [isStretched, start] = [this.isStretching, Math.min(this.anchor, index)];
    [this.cursor, this.isStretching] = [index, true];
    selection.addRange(this.choices(start, Math.abs(index - this.anchor) + 1), isStretched);
  }

  selectRange(first, last) {
    this.isStretching = false;
    selection.addRange(this.choices(first, last - first + 1));
  }

  // At once if their pages are held, and otherwise as a promise.
  choices(start, count) {
    const images = count <= PAGE * KEPT_PAGES ? Array.from({ length: count }, (_, step) => this.at(start + step)) : [undefined];
    return images.every(Boolean) ? images : source.choices(this.list, start, count);
  }

  showCursor() {
    const top = Math.floor(this.cursor / this.columns) * this.rowHeight;
    const [least, most] = [top + this.rowHeight - this.box.clientHeight, top];
    this.box.scrollTop = Math.max(least, Math.min(this.box.scrollTop * this.speed, most)) / this.speed;
    this.draw();
  }

  // The image at the cursor, in the viewer.
  async open(method) {
    if (!this.at(this.cursor)) await this.page(pageOf(this.cursor));
    if (this.box.isConnected && this.at(this.cursor)) await navigate({ ...route, image: this.at(this.cursor).id }, method);
  }
}
