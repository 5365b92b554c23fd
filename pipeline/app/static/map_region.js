// The images inside a rectangle of the map, whose points are given as columns.

export function imagesInRegion({ ids, digests, across, down }, [left, top, right, bottom]) {
  const isInside = (n) => across[n] >= left && across[n] <= right && down[n] >= top && down[n] <= bottom;
  return [...ids.keys()].filter(isInside).map((n) => ({ id: ids[n], digest: digests[n] }));
}
