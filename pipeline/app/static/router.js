// The route says all that is shown: a screen, its filters, its open branches, how far it is scrolled, and any image in the viewer.
// It is kept in the address, so that Back, Forward and reload restore it.
import { $, controlName, fill, focusControl } from "app/dom.js";
import { failureClearer, showFailure } from "app/messages.js";
import { loadSummary, summary } from "app/summary.js";
import { element } from "report/page.js";

export let route = {};
export let activeScreen = { key: null }; // a screen may add its `grid`, and the functions `showSelection` and `followRoute`
let app; // what startRouter was given
let recordTimer;

// Each of the `screens` has a `title` and a `show(panel, setTools)`, which returns an async function that updates it.
// It may have a `start()`, which gives its first parameters. The other options are functions that the router calls.
export function startRouter({ screens, showViewer, onNavigate, onScreenOpen, onRefresh }) {
  app = { screens, showViewer, onNavigate, onScreenOpen, onRefresh };
  addEventListener("popstate", readAddress);
  return readAddress();
}

export const shownTier = () => +(route.tier ?? summary.defaultTier);

export function viewOf({ screen, image, from, zoom, open, ...view }) {
  return view;
}

function record(method) {
  clearTimeout(recordTimer);
  recordTimer = null;
  try {
    history[method](null, "", `#${new URLSearchParams(route)}`);
  } catch {} // a sandboxed frame has no history
}

export function navigate(next, method = "pushState") {
  if (recordTimer) record("replaceState");
  const given = Object.entries(next).filter(([, value]) => value !== undefined && value !== "");
  route = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
  record(method);
  return draw();
}

// Sets a parameter without a new history entry. It is for what changes often, such as scrolling.
export function setParameter(name, value) {
  route[name] = String(value);
  clearTimeout(recordTimer);
  recordTimer = setTimeout(() => record("replaceState"), 150);
}

export function rememberScrolling(panel) {
  function remember() {
    const top = Math.round(panel.scrollTop);
    if (panel.isConnected && top !== +(route.from ?? 0)) setParameter("from", top);
  }
  panel.addEventListener("scroll", remember);
  // A scroll event waits for the next frame, and by then a click may have left the screen.
  panel.addEventListener("click", () => activeScreen.isOpening || remember(), { capture: true });
}

export const focusScreen = () => ($("main [tabindex]") ?? $("main button"))?.focus({ preventScroll: true });

function readAddress() {
  clearTimeout(recordTimer);
  recordTimer = null;
  route = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return draw();
}

async function draw() {
  if (!Object.hasOwn(app.screens, route.screen ?? "")) route.screen = "browse";
  const key = JSON.stringify([route.screen, Object.entries(viewOf(route)).sort()]);
  app.onNavigate();
  const updated = key === activeScreen.key ? activeScreen.followRoute?.() : openScreen(key);
  if (activeScreen.isOpening && route.image !== undefined) await activeScreen.ready; // the viewer shows what the grid says of it
  await Promise.all([activeScreen.ready, updated, app.showViewer()]);
}

function openScreen(key) {
  const [panel, clearFailure] = [element("div", { className: `screen ${route.screen}` }), failureClearer()];
  // The focus goes back to the same tool, or else into the screen. One screen may hand over to another as it opens.
  const focused = activeScreen.isOpening && document.activeElement === document.body ? activeScreen.focused : document.activeElement;
  const tool = focused.isConnected ? $("#tools").contains(focused) && controlName(focused) : activeScreen.tool;
  const now = (activeScreen = { key, panel, focused, tool, isOpening: true });
  const isFocusLost = () => activeScreen === now && focused !== document.body && document.activeElement === document.body;
  for (const tab of $("nav").children) tab.ariaCurrent = tab.dataset.screen === route.screen ? "page" : null;
  $("main").replaceChildren(panel);
  app.onScreenOpen();
  const tools = (...children) => {
    if (activeScreen === now) fill($("#tools"), ...children);
    if (tool && now.isOpening && isFocusLost()) focusControl($("#tools"), tool);
  };
  tools();
  now.update = app.screens[route.screen].show(panel, tools);
  now.ready = updateScreen(now).then(() => {
    now.isOpening = false;
    if (activeScreen === now) clearFailure();
    if (isFocusLost()) focusScreen();
  });
}

export async function updateScreen(screen) {
  const turn = (screen.turn = {});
  screen.panel.ariaBusy = "true";
  try {
    await screen.update();
  } catch (error) {
    screen.key = null; // so that asking for it again tries again
    if (activeScreen === screen) showFailure(error.message);
  } finally {
    if (screen.turn === turn) screen.panel.ariaBusy = "false";
  }
}

// Draws everything again after the collection has changed.
export async function refresh() {
  await loadSummary();
  if (!activeScreen.panel) return;
  await activeScreen.ready;
  await updateScreen(activeScreen);
  await app.showViewer(true);
  app.onRefresh();
}
