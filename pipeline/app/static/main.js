// The entry point. It sets up the header and the keys that work everywhere, and opens the first screen.
import { acceptSuggested } from "app/action_bar.js";
import { $, button } from "app/dom.js";
import { counted } from "app/format.js";
import { onKeys, repeatable } from "app/input.js";
import { showFailure } from "app/messages.js";
import { navigate, startRouter } from "app/router.js";
import { catchUp, sync, undo } from "app/save_queue.js";
import { categoriesScreen } from "app/screens/categories.js";
import { copiesScreen } from "app/screens/copies.js";
import { exportScreen } from "app/screens/export.js";
import { browseScreen, checkScreen, labelScreen } from "app/screens/image_lists.js";
import { mapScreen } from "app/screens/map.js";
import { showSearch } from "app/search.js";
import { select } from "app/selection.js";
import { source } from "app/source.js";
import { loadSummary, onSummary, summary } from "app/summary.js";
import { closeViewer, dialog, showViewer } from "app/viewer.js";
import { retryPictures } from "app/widgets.js";
import { element } from "report/page.js";

const FEW_FILES = 20_000; // the server can check this many files for changes in a fraction of a second
const screens = {
  browse: browseScreen,
  categories: categoriesScreen,
  map: mapScreen,
  label: labelScreen,
  copies: copiesScreen,
  check: checkScreen,
  ...(source.isLive && { export: exportScreen }),
};

onSummary(() => {
  if (!source.isLive) return;
  const { changed, away, labels } = summary;
  $("#unsynced").hidden = !changed && !away;
  $("#unsynced span").textContent = [
    changed && `${counted(changed, "file has", "files have")} changed, and ${changed === 1 ? "is" : "are"} left out until you sync.`,
    away && `${counted(away, "file")} can't be found.`,
  ].filter(Boolean).join(" ");
  $("#labels").replaceChildren(...labels.map(([value]) => element("option", { value })));
});

repeatable($("#undo"), "undo").onclick = undo;
$("#sync").onclick = $("#unsynced button").onclick = sync;
$("#failure button").onclick = () => ($("#failure").hidden = true);
onKeys(document, {
  Escape: () => (dialog.open ? closeViewer() : select()),
  ...(source.isLive && { l: () => $("#actions [name=label]")?.focus(), "Ctrl+Enter": acceptSuggested, "Ctrl+z": undo }),
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showFailure(event.reason?.message ?? String(event.reason));
});

for (const name of Object.keys(screens)) {
  const own = button(screens[name].title, () => {
    navigate({ screen: name, ...screens[name].start?.() });
    if (source.isLive && summary.count <= FEW_FILES) catchUp();
  });
  own.dataset.screen = name;
  $("nav").append(own);
}
for (const control of document.querySelectorAll(".live")) control.hidden = !source.isLive;

loadSummary().then(async () => {
  if (source.isLive) {
    // With few files, the first screen waits up to a second for the check for changes. With many, the check comes later.
    const second = new Promise((resolve) => setTimeout(resolve, 1000));
    if (summary.count <= FEW_FILES) await Promise.race([catchUp(), second]);
    else second.then(catchUp);
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, () => document.hidden || catchUp().then(retryPictures));
  }
  await startRouter({ screens, showViewer, onNavigate: showSearch, onScreenOpen: select, onRefresh: retryPictures });
});
