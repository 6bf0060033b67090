// Keeps a running audit's progress up to date, and loads the result when it ends.
"use strict";

const panel = document.querySelector("[data-progress]");

async function refresh() {
  try {
    const response = await fetch(panel.dataset.progress, { redirect: "manual" });
    if (response.status === 204 || response.type === "opaqueredirect") return location.reload();
    if (response.ok) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      // The stage is announced to screen readers, so it is touched only when it changes.
      for (const part of ["[role=status]", ".count"]) {
        const [shown, next] = [panel, fresh].map((within) => within.querySelector(part));
        if (shown.innerHTML !== next.innerHTML) shown.replaceChildren(...next.childNodes);
      }
    }
  } catch {
    // The server is restarting, and the audit carries on afterwards.
  }
  setTimeout(refresh, 2000);
}

if (panel) setTimeout(refresh, 2000);
