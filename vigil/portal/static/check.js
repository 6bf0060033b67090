// Fills in a draft's check when it ends. The page is not reloaded, since its form may hold unsaved text.
"use strict";

const panel = document.querySelector("[data-checking]");

async function refresh() {
  try {
    const { status, type } = await fetch(panel.dataset.checking, { redirect: "manual" });
    if (type === "opaqueredirect" || status === 404) return;
    if (status === 204) {
      const page = await fetch(panel.dataset.page);
      const fresh = new DOMParser().parseFromString(await page.text(), "text/html");
      // If another tab has changed the limits, these figures are not theirs.
      if (fresh.querySelector("[data-revision]").dataset.revision !== document.querySelector("[data-revision]").dataset.revision) return;
      for (const shown of document.querySelectorAll("[data-checked]")) {
        shown.replaceChildren(...fresh.getElementById(shown.id).childNodes);
      }
      return;
    }
  } catch {
    // The server is restarting, and checks the draft again afterwards.
  }
  setTimeout(refresh, 1000);
}

if (panel) setTimeout(refresh, 1000);
