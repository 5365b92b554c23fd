// Small pieces that every screen uses. Text only ever becomes text nodes.
const $ = (selector) => document.querySelector(selector);
const amount = (count) => count.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${amount(count)} ${count === 1 ? one : many}`;
const fileName = (path) => path.split(/[\\/]/).pop();
const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);
const note = (...children) => element("p", { className: "note" }, ...children);
const TILE_SIDE = devicePixelRatio > 1.4 ? 280 : 170;

let summary;

// What tells a control from the others, and stays when it is drawn again.
const controlName = (control) => `${control.tagName} ${control.id || control.ariaLabel || control.textContent}`;

function focusControl(parent, name) {
  [...parent.querySelectorAll("button, input, select")].find((own) => controlName(own) === name)?.focus({ preventScroll: true });
}

// Gives an element these children. Those that it has already stay untouched, and the focus stays with its control.
function fill(parent, ...children) {
  const [wanted, focused] = [new Set(children.filter(Boolean)), document.activeElement];
  const hadFocus = parent.contains(focused);
  for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  if (hadFocus && document.activeElement !== focused) focusControl(parent, controlName(focused));
}

function fileSize(bytes) {
  return bytes < 1e6 ? `${amount(Math.ceil(bytes / 1e3))} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function categoryTitle({ number, name, labels }) {
  const common = labels.filter(([, share]) => share >= 0.25).map(([label]) => label);
  return [number, name ?? common.join(", ")].filter((part) => part !== "").join(" · ");
}

// `image` has an id and a digest, or an upload's key.
function picture(image, side = TILE_SIDE, loading = "eager") {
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

function retryPictures() {
  for (const tile of document.querySelectorAll(".tile.failed")) tile.load();
}

// A picture that opens the viewer.
function pictureButton(image, side, loading) {
  const onclick = () => go({ ...place, image: image.id });
  return element("button", { className: "plain", title: image.path, ariaLabel: image.path, onclick }, picture(image, side, loading));
}

// `options` are pairs of value and text.
function chooser(name, options, value, choose) {
  const select = element("select", { id: `choose-${name.toLowerCase()}`, ariaLabel: name, onchange: () => choose(select.value) });
  for (const [own, text] of options) select.append(element("option", { value: own }, text.replace(/ (?= )/g, "\u00a0"))); // or it would show two spaces as one
  select.value = value ?? "";
  return select;
}

function tierChooser(choose) {
  const options = summary.tiers.map((categories, tier) => [tier, `Tier ${tier}: ${counted(categories.length, "category", "categories")}`]);
  return summary.tiers.length > 1 && chooser("Tier", options, shownTier(), choose);
}

function downloadButton(name, parameters) {
  return source.isLive && button("Download CSV", async () => {
    const href = URL.createObjectURL(await source.table(name, parameters));
    element("a", { href, download: `${name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

function unseenWarning(count) {
  const text = `${counted(count, "image")} could not be looked at. Mount their folder, or sync, and look again.`;
  return count > 0 && element("p", { className: "warning" }, text);
}

// Appends the next part of a long list whenever its end comes near. `more` resolves to false after the last.
async function growing(parent, more) {
  const end = element("div");
  const observer = new IntersectionObserver(async ([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    observer.disconnect();
    if (end.isConnected && (await more())) observer.observe(end);
  }, { root: parent, rootMargin: "600px" });
  parent.append(end);
  observer.observe(end);
}

function tell(message) {
  $("#status").textContent = message;
  clearTimeout(tell.timer);
  tell.timer = setTimeout(() => ($("#status").textContent = ""), 3000 + 50 * message.length);
}

let failures = 0;
function showFailure(message) {
  failures++;
  $("#failure span").textContent = message;
  $("#failure").hidden = false;
}

// To be called if what starts now succeeds. A failure from now on stays, as nobody has seen it yet.
function failureClearer() {
  const before = failures;
  return () => {
    if (failures === before) $("#failure").hidden = true;
  };
}
