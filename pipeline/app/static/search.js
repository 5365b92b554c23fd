// The search box, and search by a picture that is chosen, dropped or pasted.
import { $ } from "app/dom.js";
import { onKeys } from "app/input.js";
import { focusScreen, navigate, route } from "app/router.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";

const search = $("#search");

export function showSearch() {
  search.by.hidden = !summary.knowsWords;
  if (!summary.knowsWords || route.name) search.by.value = "name";
  else if (route.text) search.by.value = "text";
  search.query.placeholder = summary.knowsWords ? "Search" : "Search by file name";
  if (document.activeElement !== search.query) search.query.value = route.name ?? route.text ?? "";
}

async function searchByPicture(file) {
  if (!file || !source.isLive) return;
  if (file.size > summary.uploadMegabytes * 1e6) throw new Error(`The query image is too large. The limit is ${summary.uploadMegabytes} MB.`);
  const upload = await source.upload(file);
  await source.images({ upload }, 0, 1); // if it is no picture, the screen stays as it is
  await navigate({ screen: "browse", upload });
}

search.onsubmit = (event) => event.preventDefault();
onKeys(search.query, {
  Enter: () => navigate({ screen: "browse", [search.by.value]: search.query.value.trim() }),
  Escape: () => {
    search.query.value = "";
    focusScreen();
  },
});
$("#choose-picture").onclick = () => $("#search [type=file]").click();
$("#search [type=file]").onchange = ({ target }) => searchByPicture(target.files[0]).finally(() => (target.value = ""));
document.onpaste = ({ clipboardData }) => searchByPicture(clipboardData.files[0]);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  searchByPicture(event.dataTransfer.files[0]);
};
onKeys(document, { "/": () => search.query.focus() });
