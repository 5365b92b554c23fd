// Numbers, paths and categories as text.

export const amount = (count) => count.toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${amount(count)} ${count === 1 ? one : many}`;
export const fileName = (path) => path.split(/[\\/]/).pop();

export function fileSize(bytes) {
  return bytes < 1e6 ? `${amount(Math.ceil(bytes / 1e3))} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function categoryTitle({ number, name, labels }) {
  const common = labels.filter(([, share]) => share >= 0.25).map(([label]) => label);
  return [number, name ?? common.join(", ")].filter((part) => part !== "").join(" · ");
}
