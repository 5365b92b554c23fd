// The viewer: a dialog with one image in full, its details and its nearest neighbours.
import { $, button, fill, note } from "app/dom.js";
import { amount, categoryTitle, fileName, fileSize } from "app/format.js";
import { onKeys, repeatable } from "app/input.js";
import { acceptTitle, labelButtons, labelForm } from "app/label_controls.js";
import { activeScreen, navigate, route } from "app/router.js";
import { asShown, save } from "app/save_queue.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { picture, pictureButton } from "app/widgets.js";
import { element } from "report/page.js";

export const dialog = $("dialog");
const GIVERS = { user: "you", csv: "a table", folder: "its folder" };
// `isInGrid` says that it was opened from there. If it has left since, the cursor is on the next image.
let viewed = {};

export const closeViewer = () => navigate({ ...route, image: undefined });
const indexInGrid = () => activeScreen.grid?.indexOf(+route.image) ?? -1;

function labelViewed(label) {
  if (!label) return;
  showSuggestion(undefined);
  dialog.focus();
  const { id, digest } = viewed;
  // A label can be typed before the picture has arrived.
  save("label", async () => ({ images: asShown([digest ? { id: +id, digest } : await source.image(id)]), labels: [label] }));
}

// The box is never drawn again, so it can be typed in at once, and while a change is saved.
const acceptViewed = () => labelViewed(viewed.suggestion);
const viewerForm = labelForm(labelViewed, acceptViewed);
$("#viewer-labelling").prepend(viewerForm);
$("#viewer-accept").onclick = acceptViewed;

function showSuggestion(label) {
  viewed.suggestion = label;
  Object.assign($("#viewer-accept"), { hidden: !label, textContent: acceptTitle([label]) });
}

export async function showViewer(isStale = false) {
  const id = route.image;
  if (id === viewed.id && !isStale) return;
  if (id === undefined) {
    viewed = {};
    $("main").after($("#messages"));
    return dialog.close();
  }
  const [{ grid }, index] = [activeScreen, indexInGrid()];
  const listed = index < 0 ? {} : grid.at(index);
  if (id !== viewed.id) {
    viewed = { id, isInGrid: index >= 0 };
    if (index >= 0) grid.anchorAt(index);
    viewerForm.reset();
    showPictures(listed);
    for (const part of ["#viewer-about", "#viewer-neighbours"]) fill($(part));
    $("#viewer-name").textContent = fileName(listed.path ?? "");
  }
  const own = viewed;
  own.hasLeft = index < 0;
  showSuggestion(listed.suggestion);
  if (source.isLive) fill($("#viewer-labelling .labels"), ...labelButtons(labelViewed, viewerForm));
  for (const step of dialog.querySelectorAll("[data-step]")) step.hidden = !own.isInGrid;
  if (!dialog.open) {
    dialog.append($("#messages")); // all else lies behind it
    dialog.showModal();
    dialog.focus();
  }
  if (!dialog.contains(document.activeElement)) dialog.focus();
  try {
    const image = await source.image(id);
    if (viewed === own) showFacts({ ...listed, ...image });
  } catch (error) {
    const successor = own.path && (await imageAt(own.path));
    if (viewed !== own) return;
    if (successor && successor.id !== +id) return navigate({ ...route, image: successor.id }, "replaceState");
    showPictures({});
    fill($("#viewer-about"), note(error.message));
    fill($("#viewer-neighbours"));
  }
  if (dialog.open && !dialog.contains(document.activeElement)) dialog.focus();
}

// A sync may give a file that has changed a new id.
async function imageAt(path) {
  const { images } = await source.images({ name: path }, 0, 100);
  return images.find((image) => image.path === path);
}

function showPictures(image) {
  const pictured = [image, image.other].filter((own) => own?.digest);
  const digests = pictured.map(({ digest }) => digest).join();
  const side = Math.min(4096, Math.round(Math.max(innerWidth, innerHeight) * devicePixelRatio * 0.75));
  if (digests !== viewed.digests) fill($("#viewer-picture"), ...pictured.map((own) => picture(own, side)));
  Object.assign(viewed, { digests, digest: image.digest });
}

function showFacts(image) {
  const category = summary.categories.find(({ number }) => number === image.category);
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
  viewed.path = image.path;
  showPictures(image);
  $("#viewer-name").textContent = fileName(image.path ?? "Not in this page");
  fill(
    $("#viewer-about"),
    element("p", {}, path, " ", button("Copy path", copy, { className: "link" })),
    ...facts.map((fact) => fact && element("p", {}, fact)),
    element("div", { className: "row" },
      category ? button(`Category ${categoryTitle(category)}`, () => navigate({ screen: "browse", category: category.number }), { className: "link" }) : "",
      image.near.length ? button("Search by this picture", () => navigate({ screen: "browse", like: image.id }), { className: "link" }) : ""),
  );
  fill($("#viewer-neighbours"), ...image.near.map((near) =>
    element("figure", {}, pictureButton(near), element("figcaption", { className: "line" }, near.note, near.label ? `, ${near.label}` : ""))));
}

function step(by) {
  const { grid } = activeScreen;
  if (!viewed.isInGrid || !grid) return;
  const next = grid.cursor + (viewed.hasLeft && by > 0 ? 0 : by);
  if (next < 0 || next >= grid.total) return;
  viewed.hasLeft = false;
  grid.anchorAt(next);
  grid.showCursor();
  grid.open("replaceState");
}

for (const own of dialog.querySelectorAll("[data-step]")) repeatable(own, own.ariaLabel).onclick = () => step(+own.dataset.step);
$("#viewer-close").onclick = closeViewer;
dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
  const { left, top, right, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) closeViewer();
});
dialog.addEventListener("close", () => route.image !== undefined && !dialog.open && closeViewer());
onKeys(dialog, {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  Escape: closeViewer,
  ...(source.isLive && { l: () => viewerForm.label.focus(), "Ctrl+Enter": acceptViewed }),
});
