// The data source of the live app: it asks the server of `pictier open`.
// Other modules import one of the two sources as "app/source.js". The page's import map decides which.
import { pressEnded } from "app/input.js";

const token = new URLSearchParams(location.search).get("token");
const ASK_AGAIN = 202;
const address = (path, parameters) => `${path}?${new URLSearchParams({ ...parameters, token })}`;

async function request(path, parameters, options) {
  let response;
  do {
    response = await fetch(address(`/api/${path}`, parameters), options).catch(() => {
      throw new Error("pictier does not answer. Run pictier open again, and use its new address.");
    });
  } while (response.status === ASK_AGAIN);
  if (response.ok) return response;
  const { error, ...details } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `pictier failed (${response.status}). Its terminal says why.`), details);
}

async function get(path, parameters, options) {
  const answer = await (await request(path, parameters, options)).json();
  await pressEnded;
  return answer;
}

const post = (path, parameters, body, type) => get(path, parameters, { method: "POST", body, headers: { "Content-Type": type } });

export const source = {
  isLive: true,
  summary: () => get("summary"),
  version: () => get("version", { at: Date.now() }),
  images: (view, start, count) => get("images", { ...view, start, count }),
  choices: (name, start, count) => get("choices", { name, start, count }),
  places: (view, ids) => get("places", { ...view, ids }),
  image: (id) => get(`images/${id}`),
  categories: (tier) => get("categories", { tier }),
  branches: (key) => get("branches", { key }),
  typical: ({ key }) => get("typical", { key }),
  map: () => get("map"),
  copies: (view, start, count) => get("copies", { ...view, start, count }),
  findings: (at) => get("findings", { at }),
  exportPreview: (view) => get("export", view),
  picture: ({ id, digest, upload }, side) => (upload ? address(`/uploads/${upload}`, { side }) : address(`/pictures/${id}`, { side, digest })),
  table: async (name, parameters) => (await request(`${name}.csv`, parameters)).blob(),
  change: (what, body) => post(what, {}, JSON.stringify(body), "application/json"),
  upload: (file) => post("uploads", { name: file.name }, file, "application/octet-stream"),
};
