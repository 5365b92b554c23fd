const dialog = document.querySelector("dialog");
const closeButton = document.getElementById("viewer-close");
// The rows that the arrow keys step through, and the place among them.
let sequence = [];
let place = 0;

function describe(row) {
  const { category, label } = images[row];
  return label === undefined ? `category ${category}` : `category ${category} · ${label}`;
}

function neighbourFigure([row, distance]) {
  const { name, near } = images[row];
  const onclick = () => {
    view(row);
    closeButton.focus(); // the tile that had the focus is gone
  };
  const tile = element("button", { className: "tile", disabled: !near, onclick });
  const caption = element(
    "figcaption", {},
    element("b", {}, distance), ` ${describe(row)}`,
    element("span", { className: "name", title: name }, name.split("/").pop()),
  );
  return element("figure", {}, fillTile(tile, row), caption);
}

function view(row) {
  document.getElementById("viewer-name").textContent = images[row].name;
  document.getElementById("viewer-image").replaceChildren(
    fillTile(element("div", { className: "tile" }), row),
    element("figcaption", {}, describe(row)),
  );
  document.getElementById("viewer-neighbours").replaceChildren(...images[row].near.map(neighbourFigure));
}

function openViewer(rows, position) {
  [sequence, place] = [rows, position];
  for (const button of dialog.querySelectorAll("[data-step]")) button.hidden = rows.length < 2;
  dialog.showModal();
  closeButton.focus();
  view(rows[position]);
}

function step(by) {
  place = (place + by + sequence.length) % sequence.length;
  view(sequence[place]);
}

document.querySelector("main").addEventListener("click", ({ target }) => {
  const tile = target.closest(".tile");
  if (!tile) return;
  const tiles = [...tile.closest(".grid, .sets").querySelectorAll(".tile")];
  openViewer(tiles.map(({ dataset }) => dataset.row), tiles.indexOf(tile));
});
dialog.addEventListener("click", ({ target }) => {
  if (target === dialog || target === closeButton) dialog.close();
  else if (target.dataset.step) step(Number(target.dataset.step));
});
dialog.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft") step(-1);
  if (key === "ArrowRight") step(1);
});
