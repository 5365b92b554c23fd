// The Categories screen: the tiers as a tree. It is made of nested lists, in which a button opens each branch.
// The route's `open` holds the keys of the open branches. A branch's children are fetched when it is first drawn open.
import { branchRow } from "app/branch_row.js";
import { appendOnScroll, button, fill, note } from "app/dom.js";
import { counted } from "app/format.js";
import { onKeys } from "app/input.js";
import { activeScreen, navigate, rememberScrolling, route, updateScreen } from "app/router.js";
import { save } from "app/save_queue.js";
import { source } from "app/source.js";
import { summary } from "app/summary.js";
import { element } from "report/page.js";

const ROWS_AT_ONCE = 24;
const ROOT = "";
let lastOpen; // so that the screen's tab leads back to the same branches
let leftBy; // the id of the control that was last in focus

const openKeys = () => new Set(route.open?.split("_"));
const keysAbove = (categories) => categories.flatMap(({ above }) => above);
const withOpen = (keys) => ({ ...route, open: [...new Set(keys)].join("_") });
const setOpen = (keys) => navigate(withOpen(keys), "replaceState");

function toggle(key) {
  const keys = openKeys();
  if (!keys.delete(key)) keys.add(key);
  setOpen(keys);
}

// Up and Down go from row to row. Right opens a branch and then enters it, and Left closes it and then leaves it.
function addArrowKeys(tree) {
  const onRow = (action) => ({ target }) => action(target.closest("li"));
  const step = (by) => onRow((row) => {
    const rows = [...tree.querySelectorAll("li")];
    rows[rows.indexOf(row) + by]?.takeFocus();
  });
  onKeys(tree, {
    ArrowDown: step(1),
    ArrowUp: step(-1),
    ArrowRight: onRow((row) => (row.isOpen ? row.querySelector("li")?.takeFocus() : row.branch.parts && toggle(row.branch.key))),
    ArrowLeft: onRow((row) => (row.isOpen ? toggle(row.branch.key) : row.parentElement.closest("li")?.takeFocus())),
  });
}

export const categoriesScreen = {
  title: "Categories",
  start: () => ({ open: lastOpen }),
  show(panel, tools) {
    const [screen, merging, rows, tree] = [activeScreen, new Set(), new Map(), element("ul", { className: "tree", ariaLabel: "Categories" })];
    let [version, fetched, ranks, drawing, hasMore] = [];
    let mostRows = ROWS_AT_ONCE;
    rememberScrolling(panel);
    addArrowKeys(tree);
    tree.addEventListener("focusin", ({ target }) => (leftBy = target.id));
    screen.followRoute = () => route.open !== lastOpen && updateScreen(screen);

    async function merge() {
      const [first] = merging;
      const done = save("merge", { categories: [...merging] });
      merging.clear();
      for (const row of rows.values()) row.tick.checked = false;
      showTools();
      // The merged category lies in the branch that gave most of its images, which may be far from here.
      if (!(await done) || activeScreen !== screen) return;
      await setOpen([...openKeys(), ...keysAbove(summary.categories.filter(({ number }) => number === first))]);
      const merged = () => tree.querySelector(`#category-${first}`);
      while (!merged() && (await more()));
      if (document.activeElement === document.body) merged()?.takeFocus();
    }

    function showTools() {
      const [open, above] = [openKeys(), keysAbove(summary.categories)];
      const all = counted(summary.categories.length, "category", "categories");
      const isTree = summary.tierSizes.at(-1) > summary.tierSizes[0];
      tools(
        above.length > 0 && button(`Show all ${all}`, () => setOpen(above), { id: "open-all" }),
        isTree && button("Close all", () => setOpen([]), { id: "close-all", ariaDisabled: String(!open.size) }),
        merging.size > 1 && button(`Merge ${merging.size} categories`, merge, { className: "primary" }),
        note(isTree ? `Open a branch to see its finer categories. Those of the default tier have a frame${source.isLive ? ", and can be corrected" : ""}. ` : "", summary.about),
      );
    }

    function onTick(number, isTicked) {
      merging[isTicked ? "add" : "delete"](number);
      showTools();
    }

    // The first `room.left` branches that are in view under this one, each with its own.
    async function branchesUnder(key, open, room) {
      const [cache, found] = [fetched, []];
      if (!cache.has(key)) cache.set(key, await source.branches(key));
      for (const branch of cache.get(key)) {
        if (room.left-- <= 0) break;
        found.push([branch, branch.parts && open.has(branch.key) ? await branchesUnder(branch.key, open, room) : null]);
      }
      return found;
    }

    // A row lasts as long as its screen, so that typing in it goes on while another change is saved.
    function rowOf([branch, children]) {
      const name = `${branch.key} ${summary.defaultTier}`;
      if (!rows.has(name)) rows.set(name, branchRow(branch, toggle, onTick));
      return rows.get(name).show(branch, ranks.get(branch.number), children?.map(rowOf));
    }

    // Resolves to whether there are more rows than it drew. Of several at once, only the last draws.
    function draw() {
      const room = { left: mostRows };
      const own = (drawing = branchesUnder(ROOT, openKeys(), room).then((top) => {
        if (drawing !== own) return drawing;
        const focused = document.activeElement;
        fill(tree, ...top.map(rowOf));
        if (tree.contains(focused)) focused.focus({ preventScroll: true }); // its row may have moved to another branch
        return (hasMore = room.left < 0);
      }));
      return own;
    }

    function more() {
      if (!hasMore || activeScreen !== screen) return false;
      mostRows += ROWS_AT_ONCE;
      return draw();
    }

    // A change can put a new branch above a category. Whichever was in view stays so.
    function takeInChanges() {
      [version, fetched] = [summary.version, new Map()];
      ranks = new Map(summary.categories.map(({ number }, rank) => [number, rank]));
      for (const number of merging) if (!ranks.has(number)) merging.delete(number);
      const inView = new Set([...tree.querySelectorAll("li")].map(({ id }) => id));
      const above = keysAbove(summary.categories.filter(({ number }) => inView.has(`category-${number}`)));
      const next = withOpen([...openKeys(), ...above]);
      lastOpen = next.open || undefined; // this update draws them, so the route need start no other
      if (lastOpen !== route.open) navigate(next, "replaceState");
    }

    return async () => {
      if (activeScreen !== screen) return;
      if (version !== summary.version) takeInChanges();
      lastOpen = route.open;
      showTools();
      const isFirst = !tree.isConnected;
      await draw();
      fill(panel, tree);
      if (isFirst) {
        const top = +(route.from ?? 0);
        while (panel.scrollHeight < top + panel.clientHeight && (await more()));
        panel.scrollTop = top;
        if (document.activeElement === document.body && leftBy) document.getElementById(leftBy)?.focus({ preventScroll: true });
      }
      appendOnScroll(panel, more);
    };
  },
};
