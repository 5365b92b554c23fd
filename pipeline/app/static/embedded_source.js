// The data source of the offline page: it reads what `pictier report` embedded.
// Other modules import one of the two sources as "app/source.js". The page's import map decides which.
import { fileName } from "app/format.js";
import { imagesInRegion } from "app/map_region.js";

const SHOWN_OF_A_BRANCH = 8;
const stored = JSON.parse(document.getElementById("stored").textContent);
const byId = new Map(stored.images.map((image) => [image.id, image]));
const folded = (text) => text.normalize("NFC").toLowerCase();
const hasPicture = (image) => image.digest in stored.thumbnails;
const remarked = (pairs) => pairs.filter(([id]) => byId.has(id)).map(([id, remark]) => ({ ...byId.get(id), ...remark }));
const neighbours = (id) => remarked((stored.near[id] ?? []).map(([other, note]) => [other, { note }]));
let last = {};

function ranked({ like, finding, pick, category, tier = stored.summary.defaultTier }) {
  if (like) return [byId.get(+like), ...neighbours(like)].filter(Boolean);
  if (finding || pick) return remarked(stored.rankings[finding ?? "pick"] ?? []);
  const typical = category ? stored.typical[tier].map((id) => byId.get(id)) : [];
  return [...new Set([...typical, ...stored.images.filter(hasPicture), ...stored.images])];
}

function tests({ category, tier = stored.summary.defaultTier, label, unlabelled, folder, name, region }) {
  const words = folded(name ?? "").split(/\s+/);
  const inside = new Set(region ? imagesInRegion(stored.map, region.split(",").map(Number)).map(({ id }) => id) : []);
  const inFolder = new Set(stored.folders.filter(({ within }) => within.includes(folder)).flatMap(({ ids }) => ids));
  return [
    category && ((image) => image.tiers[tier] === +category),
    label && ((image) => image.label === label),
    unlabelled && ((image) => !image.label),
    folder && ((image) => inFolder.has(image.id)),
    name && (({ path }) => words.every((word) => folded(word.includes("/") ? path : fileName(path)).includes(word))),
    region && ((image) => inside.has(image.id)),
  ].filter(Boolean);
}

function shown(view) {
  if (last.key !== JSON.stringify(view)) {
    const all = tests(view);
    last = { key: JSON.stringify(view), images: ranked(view).filter((image) => all.every((test) => test(image))) };
  }
  return last.images;
}

const pictured = stored.images.filter(hasPicture);
export const source = {
  isLive: false,
  summary: async () => ({
    ...stored.summary,
    knowsWords: false,
    listed: stored.images.length,
    pictured: pictured.length,
    unreadable: pictured.filter(({ digest }) => !stored.thumbnails[digest]).length,
  }),
  images: async (view, start, count) => ({
    list: JSON.stringify(view),
    total: shown(view).length,
    images: shown(view).slice(start, start + count),
    query: view.like && byId.get(+view.like),
    searched: view.like && neighbours(view.like).length,
  }),
  image: async (id) => ({ ...byId.get(+id), near: neighbours(id) }),
  categories: async (tier) => stored.categories[tier] ?? Promise.reject(new Error(`There is no tier ${tier}.`)),
  branches: async (key) => stored.branches[key] ?? [],
  // Where not all of the typical images have a picture, others of the branch that do take their place.
  typical: async ({ key, tier, number }) => {
    const own = (images) => images.filter(({ tiers }) => tiers[tier] === number);
    const found = new Set([...(stored.samples[key] ?? []).map((id) => byId.get(id)), ...own(pictured)]);
    return (found.size ? [...found] : own(stored.images)).slice(0, SHOWN_OF_A_BRANCH);
  },
  map: async () => stored.map,
  copies: async ({ similar }, start, count) => {
    const { sets, ...sizes } = stored.copies[+similar] ?? { sets: [], total: 0, files: 0, unseen: stored.unseen };
    return { ...sizes, sets: sets.slice(start, start + count) };
  },
  findings: async () => {
    const kinds = Object.entries(stored.rankings).filter(([kind]) => kind !== "pick");
    return { ...Object.fromEntries(kinds.map(([kind, found]) => [kind, found.length])), unseen: stored.unseen };
  },
  picture: ({ id }) => stored.thumbnails[byId.get(id)?.digest],
};
