// A grid of any length, which holds only the tiles on the screen and the pages around them.
const PAGE = 120;
const KEPT_PAGES = 12;
const GAP = 8;
const TALLEST = 8e6; // browsers cap an element's height, so a longer grid scrolls faster than its rows

class Grid {
  pages = new Map();
  tiles = new Map();
  total = 0;
  cursor = 0;
  anchor = 0;

  constructor(panel, view, captionLines) {
    Object.assign(this, { view, captionLines, wanted: +(place.from ?? 0) });
    this.sheet = element("div", { className: "sheet" });
    this.box = element("div", { className: "images", role: "listbox", tabIndex: 0, ariaLabel: "Images" }, this.sheet);
    this.box.ariaMultiSelectable = String(source.isLive);
    this.box.onscroll = () => this.draw();
    this.box.onclick = (event) => this.click(event);
    this.box.onkeydown = (event) => this.press(event);
    panel.append(this.box);
    new ResizeObserver(() => this.box.isConnected && this.rows && this.layOut()).observe(this.box);
  }

  async load() {
    const first = this.wanted ?? this.first;
    const pages = (this.pages = new Map());
    await this.page(Math.floor(first / PAGE));
    if (pages !== this.pages) return;
    this.cursor = Math.max(0, Math.min(this.wanted ?? this.cursor, this.total - 1));
    for (const tile of this.tiles.values()) tile.isStale = true;
    this.layOut();
  }

  page(number) {
    const pages = this.pages;
    if (!pages.has(number)) {
      const page = {};
      page.loaded = source.images(this.view, number * PAGE, PAGE).then(({ total, images }) => {
        page.images = images;
        if (pages === this.pages) this.total = total;
        if (pages === this.pages && this.rows !== undefined) this.draw();
        return images;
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

  async imageAt(index) {
    return (await this.page(Math.floor(index / PAGE)))[index % PAGE];
  }

  indexOf(id) {
    for (const [number, { images }] of this.pages) {
      const index = images?.findIndex((image) => image.id === id) ?? -1;
      if (index >= 0) return number * PAGE + index;
    }
    return -1;
  }

  layOut() {
    const [width, before] = [this.sheet.clientWidth, this.columns];
    const least = Math.min(this.captionLines > 1 ? 190 : 140, width / (this.captionLines > 1 ? 2.2 : 3.3));
    this.columns = Math.max(1, Math.floor((width + GAP) / (least + GAP)));
    this.side = (width + GAP) / this.columns - GAP;
    this.rowHeight = Math.round(this.side + 17 * this.captionLines + 4 + GAP);
    this.rows = Math.ceil(this.total / this.columns);
    const [height, seen] = [this.rows * this.rowHeight, this.box.clientHeight];
    this.sheet.style.height = `${Math.min(height, TALLEST)}px`;
    this.speed = height > TALLEST ? (height - seen) / (TALLEST - seen) : 1;
    if (this.wanted !== null || before !== this.columns) {
      this.box.scrollTop = (Math.floor((this.wanted ?? this.first) / this.columns) * this.rowHeight) / this.speed;
    }
    this.wanted = null;
    this.draw();
  }

  draw() {
    if (!this.box.isConnected || this.wanted !== null) return;
    const top = this.box.scrollTop * this.speed;
    const start = Math.max(0, Math.floor(top / this.rowHeight) - 1) * this.columns;
    const stop = Math.min(this.total, (Math.ceil((top + this.box.clientHeight) / this.rowHeight) + 1) * this.columns);
    this.first = Math.round(top / this.rowHeight) * this.columns;
    if (this.first !== +(place.from ?? 0)) remember("from", this.first);
    const old = this.tiles;
    this.tiles = new Map();
    for (let index = start; index < stop; index++) {
      const image = this.pages.get(Math.floor(index / PAGE))?.images?.[index % PAGE];
      const kept = old.get(index);
      if (!image) this.soon(Math.floor(index / PAGE));
      const tile = image && (!kept || kept.isStale) ? this.tile(image, index, kept) : kept;
      if (!tile) continue;
      const row = Math.floor(index / this.columns);
      tile.style.width = `${this.side}px`;
      tile.style.left = `${(index % this.columns) * (this.side + GAP)}px`;
      tile.style.top = `${row * this.rowHeight - top + this.box.scrollTop}px`;
      tile.ariaSelected = String(selection.has(tile.image.id));
      tile.classList.toggle("cursor", index === this.cursor);
      this.tiles.set(index, tile);
      if (!tile.isConnected) this.sheet.append(tile);
    }
    for (const [index, tile] of old) if (this.tiles.get(index) !== tile) tile.remove();
    this.box.setAttribute("aria-activedescendant", `image-${this.cursor}`);
  }

  // Not at once, or dragging the scroll bar would ask for every page on the way.
  soon(number) {
    if (this.pages.has(number)) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.page(number), 30);
  }

  tile(image, index, earlier) {
    const words = [image.label, ...(image.decided ?? [])].filter(Boolean).join(" · ");
    const caption = element("figcaption", {}, element("span", { className: "line" }, words && element("b", {}, `${words} `), fileName(image.path)));
    if (image.note) caption.append(element("span", { className: "remark" }, image.note));
    const isSame = earlier?.image.id === image.id && earlier.image.digest === image.digest;
    const tile = element("figure", { id: `image-${index}`, role: "option", image, index }, isSame ? earlier.firstChild : picture(image), caption);
    tile.title = tile.ariaLabel = [image.path, words, image.note].filter(Boolean).join("\n");
    if (source.isLive) tile.append(element("span", { className: "tick" }));
    return tile;
  }

  click(event) {
    const tile = event.target.closest("figure");
    if (!tile) return;
    this.cursor = tile.index;
    const selects = event.ctrlKey || event.metaKey || selection.size || event.target.matches(".tick");
    if (source.isLive && event.shiftKey) return this.selectRange(this.anchor, tile.index);
    if (source.isLive && selects) return this.toggle(tile.index);
    this.anchor = tile.index;
    return go({ ...place, image: tile.image.id });
  }

  async press(event) {
    const screenful = this.columns * Math.max(1, Math.floor(this.box.clientHeight / this.rowHeight));
    const steps = {
      ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns,
      PageUp: -screenful, PageDown: screenful, Home: -this.total, End: this.total,
    };
    const selectsAll = (event.ctrlKey || event.metaKey) && event.key === "a";
    if (!this.total || event.altKey || !(event.key in steps || selectsAll || [" ", "Enter"].includes(event.key))) return;
    event.preventDefault();
    if (event.key in steps) {
      this.moveTo(this.cursor + steps[event.key]);
      if (!event.shiftKey) this.anchor = this.cursor;
      else if (source.isLive) await this.selectRange(this.anchor, this.cursor);
    } else if (event.key === "Enter") await go({ ...place, image: (await this.imageAt(this.cursor)).id });
    else if (source.isLive) await (selectsAll ? this.selectRange(0, this.total - 1) : this.toggle(this.cursor));
  }

  moveTo(index) {
    this.cursor = Math.max(0, Math.min(index, this.total - 1));
    const top = Math.floor(this.cursor / this.columns) * this.rowHeight;
    const [least, most] = [top + this.rowHeight - this.box.clientHeight, top];
    this.box.scrollTop = Math.max(least, Math.min(this.box.scrollTop * this.speed, most)) / this.speed;
    this.draw();
  }

  async toggle(index) {
    const { id, suggestion } = this.tiles.get(index)?.image ?? (await this.imageAt(index));
    this.anchor = index;
    selection.toggle(id, suggestion);
  }

  // From the pages that are shown where it can, as the collection may have changed since.
  async selectRange(a, b) {
    const [start, count] = [Math.min(a, b), Math.abs(a - b) + 1];
    const held = (index) => this.pages.get(Math.floor(index / PAGE))?.images?.[index % PAGE];
    const images = count <= PAGE * KEPT_PAGES ? Array.from({ length: count }, (_, step) => held(start + step)) : [undefined];
    const choices = images.every(Boolean) ? images.map(({ id, suggestion }) => [id, suggestion]) : await source.choices(this.view, start, count);
    if (this.box.isConnected) selection.add(choices);
  }
}
