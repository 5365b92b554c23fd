// What the sweep's page and the app share.
export const TINY_SIDE = 48;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Smoothing would turn an enlarged 8x8 image into a blur.
function markIfTiny(image) {
  image.classList.toggle("tiny", Math.max(image.naturalWidth, image.naturalHeight) <= TINY_SIDE);
}
document.addEventListener("load", ({ target }) => target.tagName === "IMG" && markIfTiny(target), true);
for (const image of document.images) if (image.complete) markIfTiny(image);
