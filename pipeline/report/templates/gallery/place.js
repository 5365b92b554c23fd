// The place is all that is shown: a screen, its view, how far down it is, and any image in the viewer.
// It stands in the address, so that Back, Forward and reload keep it.
const screens = {}; // each one's title, and a function that shows it and returns one that updates it
let place = {};
let drawn = { key: null };

const shownTier = () => +(place.tier ?? summary.defaultTier);

function viewOf({ screen, image, from, zoom, ...view }) {
  return view;
}

function record(method) {
  clearTimeout(remember.timer);
  remember.timer = null;
  try {
    history[method](null, "", `#${new URLSearchParams(place)}`);
  } catch {} // a sandboxed frame has no history
}

function go(next, method = "pushState") {
  if (remember.timer) record("replaceState");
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

function rememberScrolling(panel) {
  panel.addEventListener("scroll", () => panel.isConnected && remember("from", Math.round(panel.scrollTop)));
}

const focusScreen = () => ($("main [tabindex]") ?? $("main button"))?.focus({ preventScroll: true });

function follow() {
  clearTimeout(remember.timer);
  remember.timer = null;
  place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return draw();
}

async function draw() {
  if (!Object.hasOwn(screens, place.screen ?? "")) place.screen = "browse";
  const key = JSON.stringify([place.screen, Object.entries(viewOf(place)).sort()]);
  showSearch();
  if (key !== drawn.key) openScreen(key);
  if (drawn.isOpening && place.image !== undefined) await drawn.ready; // the viewer shows what the grid says of it
  await Promise.all([drawn.ready, showViewer()]);
}

function openScreen(key) {
  const [panel, clearFailure] = [element("div", { className: `screen ${place.screen}` }), failureClearer()];
  // The focus goes back to the same tool, or else into the screen. One screen may hand over to another as it opens.
  const focused = drawn.isOpening && document.activeElement === document.body ? drawn.focused : document.activeElement;
  const tool = focused.isConnected ? $("#tools").contains(focused) && controlName(focused) : drawn.tool;
  const now = (drawn = { key, panel, focused, tool, isOpening: true });
  const isFocusLost = () => drawn === now && focused !== document.body && document.activeElement === document.body;
  for (const tab of $("nav").children) tab.ariaCurrent = tab.dataset.screen === place.screen ? "page" : null;
  $("main").replaceChildren(panel);
  select();
  const tools = (...children) => {
    if (drawn === now) fill($("#tools"), ...children);
    if (tool && now.isOpening && isFocusLost()) focusControl($("#tools"), tool);
  };
  tools();
  now.update = screens[place.screen].show(panel, tools);
  now.ready = updateScreen(now).then(() => {
    now.isOpening = false;
    if (drawn === now) clearFailure();
    if (isFocusLost()) focusScreen();
  });
}

async function updateScreen(screen) {
  const turn = (screen.turn = {});
  screen.panel.ariaBusy = "true";
  try {
    await screen.update();
  } catch (error) {
    screen.key = null; // so that asking for it again tries again
    if (drawn === screen) showFailure(error.message);
  } finally {
    if (screen.turn === turn) screen.panel.ariaBusy = "false";
  }
}

async function loadSummary() {
  summary = await source.summary();
  if (!source.isLive) return;
  const { changed, away, labels } = summary;
  $("#unsynced").hidden = !changed && !away;
  $("#unsynced span").textContent = [
    changed && `${counted(changed, "file has", "files have")} changed, and ${changed === 1 ? "is" : "are"} left out until you sync.`,
    away && `${counted(away, "file")} can't be found.`,
  ].filter(Boolean).join(" ");
  $("#labels").replaceChildren(...labels.map(([value]) => element("option", { value })));
  showQueue();
  showLabelButtons();
}

async function refresh() {
  await loadSummary();
  if (!drawn.panel) return;
  await drawn.ready;
  await updateScreen(drawn);
  await showViewer(true);
  retryPictures();
}
