const canvas = document.querySelector(".map canvas");
const showPictures = document.querySelector(".map input");
const rankOf = new Map(ranking.map((category, rank) => [category, rank]));
const points = dots.map(([row, category, across, down]) => ({ row, category, across, down }));
const pictured = points.filter(({ row }) => images[row]?.src);
const REACH = 16;
let side = 0;
let pinned = []; // the points drawn as pictures
let hovered = null;
let highlighted = null;
let frame = 0;

function placePoints() {
  const { clientWidth: width, clientHeight: height } = canvas;
  side = Math.round(Math.min(points.length < 60 ? 72 : 44, Math.max(28, width / 16)));
  const margin = side / 2 + 14;
  for (const point of points) {
    point.x = margin + point.across * (width - 2 * margin);
    point.y = margin + point.down * (height - 2 * margin);
  }
  // Gaps between the pictures let the dots of a crowded map show.
  const gap = side * (points.length > 300 ? 1.45 : 1.1);
  pinned = [];
  for (const point of showPictures.checked ? pictured : []) {
    if (pinned.every((other) => apart(point, other) >= gap)) pinned.push(point);
  }
  redraw();
}

function apart(a, b) {
  return Math.max(Math.abs(a.x - b.x), Math.abs(a.y - b.y));
}

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const style = getComputedStyle(canvas);
  const colours = ranking.map((_, rank) => style.getPropertyValue(`--colour-${rank}`));
  const other = style.getPropertyValue("--other");
  const choose = ({ category }, opacity) => {
    pen.fillStyle = colours[rankOf.get(category)] || other;
    pen.globalAlpha = highlighted === null || highlighted === category ? opacity : 0.08;
  };
  for (const point of points) {
    choose(point, 0.75);
    pen.beginPath();
    pen.arc(point.x, point.y, points.length > 300 ? 2.6 : 4, 0, 2 * Math.PI);
    pen.fill();
  }
  for (const point of pinned) {
    choose(point, 1);
    drawPicture(pen, point, side);
  }
  if (hovered) {
    choose(hovered, 1);
    drawPicture(pen, hovered, 112);
  }
}

function drawPicture(pen, point, size) {
  const image = (point.image ??= element("img", { src: images[point.row].src, onload: redraw }));
  const longer = Math.max(image.naturalWidth, image.naturalHeight);
  if (!longer) return;
  const [width, height] = [image.naturalWidth, image.naturalHeight].map((length) => (length * size) / longer);
  const within = (centre, length, extent) => Math.max(3, Math.min(centre - length / 2, extent - length - 3));
  const [left, top] = [within(point.x, width, canvas.clientWidth), within(point.y, height, canvas.clientHeight)];
  pen.beginPath();
  pen.roundRect(left - 2, top - 2, width + 4, height + 4, 4);
  pen.fill();
  pen.imageSmoothingEnabled = longer > TINY_SIDE;
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, left, top, width, height);
}

function pointAt({ offsetX: x, offsetY: y }) {
  const pointer = { x, y };
  const nearest = (best, point) => (apart(point, pointer) < (best ? apart(best, pointer) : REACH) ? point : best);
  return pinned.find((point) => apart(point, pointer) <= side / 2) ?? pictured.reduce(nearest, null);
}

function hover(point) {
  if (point === hovered) return;
  hovered = point;
  canvas.style.cursor = point ? "pointer" : "";
  canvas.title = point ? `${images[point.row].name}\n${describe(point.row)}` : "";
  redraw();
}

canvas.onpointermove = (event) => hover(pointAt(event));
canvas.onpointerleave = () => hover(null);
canvas.onclick = (event) => {
  const point = pointAt(event);
  if (point) openViewer([point.row], 0);
};
for (const chip of document.querySelectorAll(".legend button")) {
  const category = Number(chip.dataset.category);
  chip.onpointerenter = chip.onfocus = () => { highlighted = category; redraw(); };
  chip.onpointerleave = chip.onblur = () => { highlighted = null; redraw(); };
  chip.onclick = () => {
    document.getElementById(`category-${category}`).scrollIntoView();
    chip.blur();
  };
}
showPictures.onchange = placePoints;
new ResizeObserver(placePoints).observe(canvas);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
