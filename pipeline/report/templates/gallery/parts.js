// Small pieces that every screen uses. Text only ever becomes text nodes.
const $ = (selector) => document.querySelector(selector);
const amount = (count) => count.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${amount(count)} ${count === 1 ? one : many}`;
const fileName = (path) => path.split(/[\\/]/).pop();
const button = (text, onclick, properties) => element("button", { type: "button", onclick, ...properties }, text);
const note = (...children) => element("p", { className: "note" }, ...children);
const fill = (parent, ...children) => parent.replaceChildren(...children.filter(Boolean));
const TILE_SIDE = devicePixelRatio > 1.4 ? 280 : 170;

let summary;

function fileSize(bytes) {
  return bytes < 1e6 ? `${amount(Math.ceil(bytes / 1e3))} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function categoryTitle({ number, name, labels }) {
  const common = labels.filter(([, share]) => share >= 0.25).map(([label]) => label);
  return [number, name ?? common.join(", ")].filter((part) => part !== "").join(" · ");
}

function picture(image, side = TILE_SIDE) {
  const [tile, src] = [element("div", { className: "tile" }), source.picture(image, side)];
  const onerror = () => tile.replaceChildren("can't be read");
  tile.append(src ? element("img", { src, alt: "", draggable: false, onerror }) : src === null ? "can't be read" : "not pictured");
  return tile;
}

// A picture that opens the viewer.
function pictureButton(image, side) {
  const onclick = () => go({ ...place, image: image.id });
  return element("button", { className: "plain", title: image.path, ariaLabel: image.path, onclick }, picture(image, side));
}

// `options` are pairs of value and text.
function chooser(name, options, value, choose) {
  const select = element("select", { id: `choose-${name.toLowerCase()}`, ariaLabel: name, onchange: () => choose(select.value) });
  for (const [own, text] of options) select.append(element("option", { value: own }, text));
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
  const text = `${counted(count, "image")} could not be looked at. Mount their folder, or run pictier sync, and look again.`;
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
  tell.timer = setTimeout(() => ($("#status").textContent = ""), 4000);
}

function showFailure(message) {
  $("#failure span").textContent = message;
  $("#failure").hidden = false;
}

// Saves a change, after any that is under way. The same one twice at once is a double click.
const saving = new Map();
function save(what, body) {
  const key = JSON.stringify([what, body]);
  if (!saving.size) $("#failure").hidden = true;
  if (!saving.has(key)) saving.set(key, Promise.all(saving.values()).then(() => saveNow(what, body)).finally(() => saving.delete(key)));
  return saving.get(key);
}

// Shows the collection as it then is, whether that worked or not.
async function saveNow(what, body) {
  document.body.ariaBusy = "true";
  try {
    const done = await source.change(what, body);
    selection.clear();
    await refresh().catch((error) => showFailure(`Saved, but the page is out of date. ${error.message}`));
    tell(done);
    return true;
  } catch (error) {
    showFailure(`Not saved. ${error.message}`);
    await refreshIfChanged().catch(() => {});
    return false;
  } finally {
    document.body.ariaBusy = "false";
  }
}
