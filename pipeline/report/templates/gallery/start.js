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
  await go({ screen: "browse", upload: await source.upload(file) });
}

const undo = () => summary.lastChange && save("undo", { revision: summary.revision });

search.onsubmit = (event) => event.preventDefault();
search.query.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) go({ screen: "browse", [search.by.value]: search.query.value.trim() });
};
$("#choose-picture").onclick = () => $("#search [type=file]").click();
$("#search [type=file]").onchange = ({ target }) => searchByPicture(target.files[0]).finally(() => (target.value = ""));
$("#undo").onclick = undo;
$("#failure button").onclick = () => ($("#failure").hidden = true);
document.onpaste = ({ clipboardData }) => searchByPicture(clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  searchByPicture(event.dataTransfer.files[0]);
};
document.onkeydown = (event) => {
  const [isTyping, hasControl] = [event.target.matches("input:not([type=checkbox]), select"), event.ctrlKey || event.metaKey];
  if (event.key === "Escape" && !dialog.open) return selection.clear();
  if (isTyping) return;
  const field = hasControl ? null : { "/": search.query, l: $(dialog.open ? "dialog [name=label]" : "#actions [name=label]") }[event.key];
  if (field) field.focus();
  else if (hasControl && event.key === "z" && source.isLive) undo();
  else return;
  event.preventDefault();
};
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showFailure(event.reason?.message ?? String(event.reason));
});

for (const name of ["browse", "categories", "map", "label", "copies", "check"]) {
  const own = button(screens[name].title, () => go({ screen: name, ...screens[name].start?.() }));
  own.dataset.screen = name;
  $("nav").append(own);
}
for (const control of document.querySelectorAll(".live")) control.hidden = !source.isLive;
loadSummary().then(() => {
  addEventListener("popstate", follow);
  if (source.isLive) addEventListener("focus", refreshIfChanged);
  return follow();
});
addEventListener("beforeunload", (event) => saving.size && event.preventDefault());
