// Keeps the list live. The server renders everything, and the URL holds the whole
// query. This fetches that URL again when either changes, and patches the parts
// marked data-live, so that selections, focus and clicks survive.

"use strict";

const PAGE_SIZE = 50; // As in _search.py.
const TYPING_MS = 150;
const RETRY_MS = 3000;
const POLL_MS = 30000;
// The server speaks at least every 15 seconds.
const SILENCE_MS = 35000;
// Rows stop holding still for a visitor who has not stirred for this long.
const IDLE_MS = 60000;

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const [state, list, rows] = ["state", "list", "rows"].map(byId);
const form = document.querySelector("form"); // There is none on /embed.

// Patching the page

let shownQuery = location.search;
let helpChosen = false;
let pointing = false;
let stirredAt = 0;
let held = false;

// Says whether a node holds the selection or, if there is none, the focus.
function inUse(node) {
  const selection = getSelection();
  if (selection.isCollapsed) return node.contains(document.activeElement);
  return selection.containsNode(node, true);
}

// Makes a node on the page equal to a fresh one, touching only what differs.
function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.(".copied")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // A child is known by its id, or else by its order among those of its kind.
  const spare = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const at = spare.findIndex((x) => x.nodeName === child.nodeName && x.id === child.id);
    if (at < 0) return child;
    patch(spare[at], child);
    return spare.splice(at, 1)[0];
  });
  for (const child of spare) child.remove();
  // Moving a node takes its focus and selection, so the others move around it.
  const placed = [...old.childNodes];
  let next = 0;
  for (const child of wanted) {
    const at = placed.indexOf(child, next);
    if (at === next || (at > next && inUse(child))) {
      next = at + 1;
    } else {
      if (at > next) placed.splice(at, 1);
      old.insertBefore(child, placed[next] ?? null);
    }
  }
}

// Puts the fresh rows in the order that is on the screen. A row that has left stays,
// faded, and new ones go last.
function keepOrder(fresh) {
  const staying = [...rows.children].map((row) => {
    const left = row.cloneNode(true);
    left.className = "left";
    return fresh.getElementById(row.id) ?? left;
  });
  const body = fresh.getElementById("rows");
  body.replaceChildren(...[...new Set([...staying, ...body.children])].slice(0, PAGE_SIZE));
}

function isReading() {
  const scrolled = rows.getBoundingClientRect().top < 0;
  return (pointing || scrolled) && Date.now() - stirredAt < IDLE_MS;
}

function show(fresh) {
  const sameQuery = shownQuery === location.search;
  shownQuery = location.search;
  held = sameQuery && isReading();
  if (held) keepOrder(fresh);
  if (helpChosen) fresh.getElementById("how").open = byId("how").open;
  document.title = fresh.title;
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!part.matches("select")) {
      patch(part, next);
    } else if (part !== focused || !sameQuery) {
      // A menu with the focus may be open, and must not change under the pointer.
      const chosen = next.value;
      patch(part, next);
      part.value = chosen;
    }
  }
  // A row with the focus has had to move if it passed one with the selection.
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// Fetching it

let loading = null;
let stale = false;
let events = null;
let watchdog = null;

function setState(word) {
  if (state.className !== word) state.textContent = state.className = word;
}

// Fetches the page after a delay, in place of any fetch that is under way.
async function load(delay = 0) {
  loading?.abort();
  const attempt = (loading = new AbortController());
  await sleep(delay);
  if (loading !== attempt) return;
  stale = false;
  const began = performance.now();
  const deadline = setTimeout(() => attempt.abort(), SILENCE_MS);
  let rest = RETRY_MS;
  try {
    const response = await fetch(location.href, { signal: attempt.signal });
    if (!response.ok) throw new Error(response.statusText);
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    if (events.readyState === EventSource.OPEN) setState("live");
    // The slower the server or the link, the longer the rest between fetches.
    rest = Math.min(Math.max(500, 2 * (performance.now() - began)), POLL_MS);
  } catch {
    if (loading !== attempt) return;
    setState("reconnecting");
    stale = true;
  } finally {
    clearTimeout(deadline);
  }
  await sleep(rest);
  if (loading !== attempt) return;
  loading = null;
  if (stale) refresh();
}

// Fetches the page now, or else once the last fetch and the rest after it are over.
function refresh() {
  stale = true;
  if (!loading && !document.hidden) load();
}

function reconnectAfter(delay) {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => {
    setState("reconnecting");
    listen();
  }, delay);
}

// Opens a new event stream. A hidden tab does without, since a browser has only six
// connections to a site for all its tabs together.
function listen() {
  events?.close();
  clearTimeout(watchdog);
  if (document.hidden) return;
  reconnectAfter(SILENCE_MS);
  events = new EventSource("api/events?brief=1");
  for (const kind of ["snapshot", "change", "alive"]) {
    events.addEventListener(kind, () => reconnectAfter(SILENCE_MS));
  }
  events.addEventListener("snapshot", () => load());
  events.addEventListener("change", refresh);
  events.addEventListener("error", () => {
    setState("reconnecting");
    // After an error page, such as a proxy's, the browser does not try again.
    if (events.readyState === EventSource.CLOSED) reconnectAfter(RETRY_MS);
  });
}

// What the visitor does

let typing = false;

// Changes parameters of the URL. Keys that are typed in a row make one step for Back.
function go(changes, typed = false) {
  const url = new URL(location);
  for (const [name, value] of Object.entries({ page: null, ...changes })) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  if (url.href === location.href) return;
  history[typed && typing ? "replaceState" : "pushState"](null, "", url);
  typing = typed;
  load(typed ? TYPING_MS : 0);
}

function readForm(typed) {
  const { q, game, free } = form.elements;
  go({ q: q.value, game: game.value, free: free.checked && free.value }, typed);
}

function fillForm() {
  const { q, game, free } = form.elements;
  const given = new URLSearchParams(location.search);
  q.value = given.get("q") ?? "";
  game.value = given.get("game") ?? "";
  free.checked = given.get("free") === free.value;
}

async function copy(button) {
  const address = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(address.textContent);
  } catch {
    // Plain HTTP has no clipboard API, and a frame may not be allowed to use it.
    getSelection().selectAllChildren(address);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  button.classList.add("copied");
  await sleep(1500);
  button.textContent = "Copy";
  button.classList.remove("copied");
}

// Notes that the visitor has moved, and lets held rows go once they are not being read.
function stir() {
  stirredAt = Date.now();
  if (held && !isReading()) {
    held = false;
    refresh();
  }
}

document.addEventListener("click", (event) => {
  const { target } = event;
  const parameter = target.dataset.sets;
  if (target.matches(".copy")) copy(target);
  if (target.matches("summary")) helpChosen = true;
  if (parameter && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // The rest of the link may be older than what has been typed since.
    event.preventDefault();
    go({ [parameter]: new URL(target.href).searchParams.get(parameter) });
    if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  }
});
for (const kind of ["pointerenter", "pointermove", "pointerleave"]) {
  list.addEventListener(kind, () => {
    pointing = kind !== "pointerleave";
    stir();
  });
}
addEventListener("scroll", stir);
addEventListener("popstate", () => {
  typing = false;
  if (form) fillForm();
  load();
});
form?.addEventListener("input", (event) => readForm(event.target.name === "q"));
form?.addEventListener("change", () => (typing = false));
form?.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", listen);
document.body.classList.add("scripted");
if (form) {
  // On a slow link, the visitor may have used the form before this script arrived.
  const untouched = form.cloneNode(true);
  untouched.reset();
  const values = (each) => [...new FormData(each)].join();
  if (values(form) !== values(untouched)) readForm(true);
}
// The charts, the rooms and the levels change without an event.
setInterval(refresh, POLL_MS);
listen();
