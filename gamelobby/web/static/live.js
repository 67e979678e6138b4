// Keeps the list live. The server renders everything; this only fetches the
// page again when told of a change, and swaps in the parts marked data-live.

"use strict";

const state = document.getElementById("state");
const form = document.querySelector("form");
const POLL_MS = 30000;
let stale = false;
let busy = false;
let helpChosen = false;
let events = null;

function swap(fresh) {
  const focused = document.activeElement;
  const game = form.elements.game.value;
  const help = fresh.getElementById("how");
  if (help && helpChosen) help.open = document.getElementById("how").open;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    // Replacing an open menu would close it.
    if (part !== focused && part.innerHTML !== next.innerHTML) {
      part.replaceChildren(...next.childNodes);
    }
  }
  // A menu forgets its choice when its options are replaced.
  form.elements.game.value = game;
  if (form.elements.game.selectedIndex < 0) form.elements.game.value = "";
  if (focused.id && !focused.isConnected) {
    document.getElementById(focused.id)?.focus({ preventScroll: true });
  }
}

async function refresh() {
  stale = true;
  if (busy || document.hidden) return;
  busy = true;
  while (stale) {
    stale = false;
    const began = performance.now();
    try {
      const response = await fetch(location.href);
      if (response.ok) {
        swap(new DOMParser().parseFromString(await response.text(), "text/html"));
      }
    } catch {
      // The server is away. Its next snapshot brings us back here.
    }
    // The slower the server is, the less often it is asked.
    const rest = Math.max(500, 5 * (performance.now() - began));
    await new Promise((resolve) => setTimeout(resolve, Math.min(rest, POLL_MS)));
  }
  busy = false;
}

function listen() {
  // A browser has only six connections to a site, for all its tabs together.
  events?.close();
  if (document.hidden) return;
  events = new EventSource("api/events?brief=1");
  events.addEventListener("snapshot", () => {
    state.textContent = state.className = "live";
    refresh();
  });
  events.addEventListener("change", refresh);
  events.addEventListener("error", () => {
    state.textContent = state.className = "reconnecting";
    // After an error page, such as a proxy's, the browser does not try again.
    if (events.readyState === EventSource.CLOSED) setTimeout(listen, 3000);
  });
}

async function copy(button) {
  const address = button.previousElementSibling;
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(address.textContent);
  } else {
    // Plain HTTP has no clipboard API.
    getSelection().selectAllChildren(address);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

form.addEventListener("input", () => {
  history.replaceState(null, "", "?" + new URLSearchParams(new FormData(form)));
  refresh();
});
document.addEventListener("click", (event) => {
  if (event.target.matches(".copy")) copy(event.target);
  if (event.target.matches("summary")) helpChosen = true;
});
document.addEventListener("visibilitychange", listen);
document.body.classList.add("scripted");
// The charts and the levels change without an event.
setInterval(refresh, POLL_MS);
listen();
