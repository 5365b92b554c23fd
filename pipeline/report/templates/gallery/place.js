// The place is all that is shown: a screen, its view, how far down it is, and any image in the viewer.
// It stands in the address, so that Back, Forward and reload keep it.
const screens = {}; // each one's title, and a function that shows it and may return one that updates it
let place = {};
let drawn = { key: null };

const shownTier = () => +(place.tier ?? summary.defaultTier);

function viewOf({ screen, image, from, zoom, ...view }) {
  return view;
}

function record(method) {
  try {
    history[method](null, "", `#${new URLSearchParams(place)}`);
  } catch {} // a sandboxed frame has no history
}

function go(next, method = "pushState") {
  const given = Object.entries(next).filter(([, value]) => value !== undefined && value !== "");
  place = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
  record(method);
  return draw();
}

// For what changes too often to be a step back.
function remember(name, value) {
  place[name] = String(value);
  clearTimeout(remember.timer);
  remember.timer = setTimeout(() => record("replaceState"), 150);
}

function follow() {
  clearTimeout(remember.timer);
  place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return draw();
}

async function draw() {
  if (!Object.hasOwn(screens, place.screen ?? "")) place.screen = "browse";
  const key = JSON.stringify([place.screen, Object.entries(viewOf(place)).sort()]);
  showSearch();
  if (key !== drawn.key) {
    const now = (drawn = { key });
    const panel = element("div", { className: `screen ${place.screen}` });
    selection.clear();
    for (const tab of $("nav").children) tab.ariaCurrent = tab.dataset.screen === place.screen ? "page" : null;
    $("main").replaceChildren(panel);
    // Keeps the focus on a chooser while its screen is drawn again.
    let focused = null;
    const tools = (...children) => {
      if (drawn !== now) return;
      if (document.activeElement !== document.body) focused = $("#tools").contains(document.activeElement) && document.activeElement.id;
      fill($("#tools"), ...children);
      if (focused) document.getElementById(focused)?.focus();
    };
    tools();
    now.update = screens[place.screen].show(panel, tools);
    now.ready = updateScreen(now, panel);
  }
  await drawn.ready;
  await showViewer();
}

async function updateScreen(screen, panel) {
  panel.ariaBusy = "true";
  try {
    await screen.update();
  } catch (error) {
    screen.key = null; // so that asking for it again tries again
    if (drawn === screen) showFailure(error.message);
  } finally {
    panel.ariaBusy = "false";
  }
}

async function loadSummary() {
  summary = await source.summary();
  $("#undo").disabled = !summary.lastChange;
  $("#undo").title = summary.lastChange ? `Undo ${summary.lastChange} (Ctrl+Z)` : "Nothing to undo";
  $("#labels").replaceChildren(...summary.labels.map(([value]) => element("option", { value })));
}

async function refresh() {
  await loadSummary();
  await updateScreen(drawn, $(".screen"));
  await showViewer(true);
}

// Another tab or a command may have changed it.
async function refreshIfChanged() {
  if ((await source.revision()) !== summary.revision) await refresh();
}
