// The header, the keys that work everywhere, and the start.
const search = $("#search");

function showSearch() {
  search.by.hidden = !summary.knowsWords;
  if (!summary.knowsWords || place.name) search.by.value = "name";
  else if (place.text) search.by.value = "text";
  search.query.placeholder = summary.knowsWords ? "Search" : "Search by file name";
  if (document.activeElement !== search.query) search.query.value = place.name ?? place.text ?? "";
}

async function searchByPicture(file) {
  if (!file || !source.isLive) return;
  if (file.size > summary.uploadMegabytes * 1e6) throw new Error(`A picture to search by may have ${summary.uploadMegabytes} MB at most.`);
  const upload = await source.upload(file);
  await source.images({ upload }, 0, 1); // if it is no picture, the screen stays as it is
  await go({ screen: "browse", upload });
}

search.onsubmit = (event) => event.preventDefault();
onKeys(search.query, {
  Enter: () => go({ screen: "browse", [search.by.value]: search.query.value.trim() }),
  Escape: () => {
    search.query.value = "";
    focusScreen();
  },
});
$("#choose-picture").onclick = () => $("#search [type=file]").click();
$("#search [type=file]").onchange = ({ target }) => searchByPicture(target.files[0]).finally(() => (target.value = ""));
repeatable($("#undo"), "undo").onclick = undo;
$("#sync").onclick = $("#unsynced button").onclick = sync;
$("#failure button").onclick = () => ($("#failure").hidden = true);
document.onpaste = ({ clipboardData }) => searchByPicture(clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  searchByPicture(event.dataTransfer.files[0]);
};
onKeys(document, {
  Escape: () => (dialog.open ? closeViewer() : select()),
  "/": () => search.query.focus(),
  ...(source.isLive && { l: () => $("#actions [name=label]")?.focus(), "Ctrl+Enter": acceptSuggested, "Ctrl+z": undo }),
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showFailure(event.reason?.message ?? String(event.reason));
});

if (!source.isLive) delete screens.export;
for (const name of ["browse", "categories", "map", "label", "copies", "check", "export"].filter((name) => name in screens)) {
  const own = button(screens[name].title, () => {
    go({ screen: name, ...screens[name].start?.() });
    if (source.isLive && summary.count <= FEW_FILES) catchUp();
  });
  own.dataset.screen = name;
  $("nav").append(own);
}
for (const control of document.querySelectorAll(".live")) control.hidden = !source.isLive;

loadSummary().then(async () => {
  if (source.isLive) {
    // The first screen waits a little for a look at a few files, and does not share the server with a look at many.
    const second = new Promise((resolve) => setTimeout(resolve, 1000));
    if (summary.count <= FEW_FILES) await Promise.race([catchUp(), second]);
    else second.then(catchUp);
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, () => document.hidden || catchUp().then(retryPictures));
  }
  addEventListener("popstate", follow);
  await follow();
});
