const { images, dots, ranking } = JSON.parse(document.getElementById("data").textContent);
const FOLDED_ROWS = 2;

function fillTile(tile, row) {
  const { name, src } = images[row];
  tile.title = name;
  tile.ariaLabel = name;
  const absence = src === null ? "can't be read" : "not in the sample";
  tile.replaceChildren(src ? element("img", { src, alt: "" }) : absence);
  return tile;
}

// Pictures are decoded only as they come near the screen.
const approaching = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    approaching.unobserve(target);
    fillTile(target, target.dataset.row);
  }
}, { rootMargin: "1200px" });
for (const tile of document.querySelectorAll("main .tile")) {
  tile.ariaLabel = images[tile.dataset.row].name;
  approaching.observe(tile);
}

const folds = [...document.querySelectorAll(".category .grid")].map((grid) => {
  const fold = { grid, open: false, button: element("button", { className: "more" }) };
  fold.button.onclick = () => {
    fold.open = !fold.open;
    applyFolds();
    if (!fold.open) grid.parentElement.scrollIntoView({ block: "nearest" });
  };
  grid.before(fold.button);
  return fold;
});

function applyFolds() {
  const limit = FOLDED_ROWS * getComputedStyle(folds[0].grid).gridTemplateColumns.split(" ").length;
  for (const { grid, open, button } of folds) {
    [...grid.children].forEach((tile, position) => { tile.hidden = !open && position >= limit; });
    button.hidden = grid.children.length <= limit;
    button.ariaExpanded = open;
    button.textContent = open ? "Show fewer" : `Show ${grid.children.length - limit} more`;
  }
}
applyFolds();
addEventListener("resize", applyFolds);
