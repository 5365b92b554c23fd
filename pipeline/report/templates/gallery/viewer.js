// One image in full, with its facts and its neighbours.
const dialog = $("dialog");
const GIVERS = { user: "you", csv: "a table", folder: "its folder" };
let viewed = null;
let lastIndex = -1; // in the grid, which a label may have taken it out of

const closeViewer = () => go({ ...place, image: undefined });
const indexInGrid = () => (grid?.box.isConnected ? grid.indexOf(+place.image) : -1);

async function showViewer(isStale = false) {
  const id = place.image;
  if (id === viewed && !isStale) return;
  viewed = id;
  if (id === undefined) return dialog.close();
  const index = indexInGrid();
  if (index >= 0 || !isStale) lastIndex = index;
  const listed = index < 0 ? { id: +id } : await grid.imageAt(index);
  if (!isStale) {
    const side = Math.min(4096, Math.round(Math.max(innerWidth, innerHeight) * devicePixelRatio * 0.75));
    fill($("#viewer-picture"), ...[listed, listed.other !== undefined && { id: listed.other }].map((own) => own && picture(own, side)));
    fill($("#viewer-facts"));
    $("#viewer-name").textContent = fileName(listed.path ?? "");
  }
  for (const step of dialog.querySelectorAll("[data-step]")) step.hidden = lastIndex < 0;
  if (!dialog.open) {
    dialog.showModal();
    $("#viewer-close").focus();
  }
  try {
    const image = await source.image(id);
    if (viewed === id) showFacts({ ...listed, ...image });
  } catch (error) {
    if (viewed === id) fill($("#viewer-facts"), note(error.message));
  }
}

function showFacts(image) {
  const category = summary.tiers[summary.defaultTier].find(({ number }) => number === image.category);
  const path = element("code", { id: "viewer-path" }, image.path ?? "");
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(path);
    await navigator.clipboard?.writeText(image.path).then(() => (target.textContent = "Copied"), () => {});
  };
  const facts = [
    image.width && `${amount(image.width)} × ${amount(image.height)} pixels, ${fileSize(image.bytes)}`,
    image.label && `Labelled ${image.label}, by ${GIVERS[image.source]}`,
    image.decided && `Your decision: ${image.decided.join(", ")}`,
    image.note,
  ];
  const hadFocus = $("#viewer-facts").contains(document.activeElement);
  $("#viewer-name").textContent = fileName(image.path ?? "Not in this page");
  fill(
    $("#viewer-facts"),
    element("p", {}, path, " ", button("Copy path", copy, { className: "link" })),
    ...facts.map((fact) => fact && element("p", {}, fact)),
    element("div", { className: "row" },
      category ? button(`Category ${categoryTitle(category)}`, () => go({ screen: "browse", category: category.number }), { className: "link" }) : "",
      image.near.length ? button("Search by this picture", () => go({ screen: "browse", like: image.id }), { className: "link" }) : ""),
    source.isLive && labelForm(() => [image.id], image.suggestion),
    element("div", { id: "viewer-neighbours" }, ...image.near.map((near) =>
      element("figure", {}, pictureButton(near), element("figcaption", { className: "line" }, near.note, near.label ? `, ${near.label}` : "")))),
  );
  if (hadFocus || !dialog.contains(document.activeElement)) $("#viewer-close").focus();
}

async function step(by) {
  const next = lastIndex + by - (by > 0 && indexInGrid() < 0 ? 1 : 0);
  if (lastIndex < 0 || next < 0 || next >= grid.total) return;
  grid.moveTo(next);
  await go({ ...place, image: (await grid.imageAt(next)).id }, "replaceState");
}

// The second click of a double click lands on whatever the first has opened.
dialog.addEventListener("click", (event) => event.detail > 1 && !event.target.dataset.step && event.stopPropagation(), true);
dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  const isOutside = target === dialog && (x < left || x > right || y < top || y > bottom);
  if (isOutside || target.id === "viewer-close") closeViewer();
  else if (target.dataset.step) step(+target.dataset.step);
});
dialog.onclose = () => place.image !== undefined && !dialog.open && closeViewer();
dialog.onkeydown = ({ key, altKey, target }) => {
  if (!altKey && !target.matches("input") && ["ArrowLeft", "ArrowRight"].includes(key)) step(key === "ArrowLeft" ? -1 : 1);
};
