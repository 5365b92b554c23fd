// The status line, which clears itself, and the error banner, which stays until something succeeds.
import { $ } from "app/dom.js";

let statusTimer;
let failures = 0;

export function showStatus(message) {
  $("#status").textContent = message;
  clearTimeout(statusTimer);
  statusTimer = setTimeout(() => ($("#status").textContent = ""), 3000 + 50 * message.length);
}

export function showFailure(message) {
  failures++;
  $("#failure span").textContent = message;
  $("#failure").hidden = false;
}

// Returns a function to call if the action that starts now succeeds. It hides the banner, unless a newer failure is on it.
export function failureClearer() {
  const before = failures;
  return () => {
    if (failures === before) $("#failure").hidden = true;
  };
}
