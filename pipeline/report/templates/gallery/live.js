// Where the page gets its answers: from `pictier open`.
const source = (() => {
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
    const { error } = await response.json().catch(() => ({}));
    throw new Error(error ?? `pictier failed (${response.status}). Its terminal says why.`);
  }

  const get = async (path, parameters) => (await request(path, parameters)).json();
  const post = async (path, parameters, body, type) =>
    (await request(path, parameters, { method: "POST", body, headers: { "Content-Type": type } })).json();

  return {
    isLive: true,
    summary: () => get("summary"),
    revision: () => get("revision"),
    images: (view, start, count) => get("images", { ...view, start, count }),
    choices: (view, start, count) => get("choices", { ...view, start, count }),
    image: (id) => get(`images/${id}`),
    map: () => get("map"),
    copies: (view, start, count) => get("copies", { ...view, start, count }),
    findings: (at) => get("findings", { at }),
    picture: ({ id, digest = "" }, side) => address(`/pictures/${id}`, { side, digest }),
    table: async (name, parameters) => (await request(`${name}.csv`, parameters)).blob(),
    change: (what, body) => post(what, {}, JSON.stringify(body), "application/json"),
    upload: (file) => post("uploads", { name: file.name }, file, "application/octet-stream"),
  };
})();
