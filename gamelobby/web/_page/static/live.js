// Keeps the list live. The server renders everything, and the URL holds the whole
// query. This fetches that URL each second, and patches the parts marked data-live.
//
// There is one rule. What a row says always follows the server, but rows stay in their
// places until the visitor asks for a new order, or has left the page unattended.

const POLL_MS = 1000;
const TYPING_MS = 150;
const SILENCE_MS = 15_000;
const UNATTENDED_MS = 120_000;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const sleep = (/** @type {number} */ ms) => new Promise((resolve) => setTimeout(resolve, ms));
const [state, list, rows] = ["state", "list", "rows"].map(byId);
const form = document.querySelector("form"); // There is none on /embed.

let polling = new AbortController();
let etag = "";
let sortWanted = false;
let attendedAt = Date.now();
let typing = false;

/** @param {Node} node */
const keyOf = (node) =>
  node instanceof Element && `${node.tagName} ${node.id} ${node.getAttribute("value")}`;

/**
 * Makes an element say what a fresh one says. Its children are kept where they can be,
 * and with them the focus, the selection and a click that has begun.
 * @param {Element} old
 * @param {Element} fresh
 * @param {boolean} sort Whether rows may move and leave.
 */
function patch(old, fresh, sort) {
  if (old.isEqualNode(fresh) || old.matches(".copied")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "style" || name === "open") continue; // These are not the server's.
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = new Set(old.childNodes);
  const wanted = [...fresh.childNodes].map((child) => {
    const key = keyOf(child);
    const same = key && [...spare].find((each) => keyOf(each) === key);
    if (!(same instanceof Element && child instanceof Element)) return child;
    spare.delete(same);
    patch(same, child, sort);
    return same;
  });
  if (!old.hasAttribute("data-still")) {
    spare.forEach((child) => child.remove());
    wanted.forEach((child, n) => {
      if (child.parentNode === old) return;
      old.insertBefore(child, n ? wanted[n - 1].nextSibling : old.firstChild);
    });
  } else if (sort) {
    old.replaceChildren(...wanted);
  } else {
    for (const child of spare) {
      if (!(child instanceof HTMLElement && child.dataset.gone)) continue;
      child.classList.add("gone");
      (child.querySelector(".players") ?? child).textContent = child.dataset.gone;
    }
    old.append(...wanted.filter((child) => child instanceof Element && child.parentNode !== old));
  }
}

/** Fixes the rows' heights, so that a longer text moves nothing; or frees them. */
function holdHeights(hold = true) {
  const all = [...rows.querySelectorAll("tr")];
  const heights = all.map((row) => (hold ? `${row.getBoundingClientRect().height}px` : ""));
  all.forEach((row, n) => (row.style.height = heights[n]));
}

/** @param {AbortSignal} signal */
async function refresh(signal) {
  const isUnattended = () => Date.now() - attendedAt > UNATTENDED_MS;
  const sort = sortWanted || isUnattended();
  const url = new URL(location.href);
  url.searchParams.set("zone", String(-new Date().getTimezoneOffset()));
  if (!sort) url.searchParams.set("keep", list.dataset.keep ?? "");
  const response = await fetch(url, { signal, headers: sort ? {} : { "If-None-Match": etag } });
  if (response.status === 403) location.reload(); // That page says why.
  if (response.status === 304) return;
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (sort && !(sortWanted || isUnattended())) return; // The visitor is back.
  const focused = document.activeElement;
  const game = fresh.querySelector("select")?.value;
  holdHeights(!sort);
  for (const part of document.querySelectorAll("[data-live]")) {
    patch(part, fresh.getElementById(part.id) ?? part, sort);
  }
  etag = response.headers.get("ETag") ?? "";
  if (!sort) return;
  sortWanted = false;
  attendedAt = Date.now();
  if (form) form.game.value = game;
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

/** @param {string} word */
function setState(word) {
  if (state.className !== word) state.textContent = state.className = word;
}

/** Fetches the page after a delay, and from then on, until the tab is hidden. */
async function poll(delay = 0) {
  polling.abort();
  const { signal } = (polling = new AbortController());
  if (document.hidden) return setState("paused");
  for (await sleep(delay); !signal.aborted; await sleep(POLL_MS)) {
    const deadline = setTimeout(() => (setState("reconnecting"), poll()), SILENCE_MS);
    const word = await refresh(signal).then(() => "live", () => "reconnecting");
    clearTimeout(deadline);
    if (!signal.aborted) setState(word);
  }
}

/**
 * Changes parameters of the URL, and sorts afresh.
 * @param {Record<string, unknown>} changes
 * @param {boolean} typed Keys that are typed in a row make one step for Back.
 */
function go(changes, typed = false) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries({ page: null, ...changes })) {
    if (value) url.searchParams.set(name, String(value));
    else url.searchParams.delete(name);
  }
  const isSameStep = (typed && typing) || url.href === location.href;
  history[isSameStep ? "replaceState" : "pushState"](null, "", url);
  typing = typed;
  sortWanted = true;
  poll(typed ? TYPING_MS : 0);
}

/** @param {HTMLFormElement} fields @param {boolean} typed */
function readForm({ q, game, free }, typed) {
  go({ q: q.value, game: game.value, free: free.checked && free.value }, typed);
}

/** @param {HTMLElement} button It follows the text that it copies. */
async function copy(button) {
  const text = /** @type {Element} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(text.textContent ?? "");
  } catch {
    // Plain HTTP has no clipboard API, and a frame may not be allowed to use it.
    getSelection()?.selectAllChildren(text);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  button.classList.add("copied");
  await sleep(1500);
  button.textContent = "Copy";
  button.classList.remove("copied");
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("[data-sets], #tidy, .copy");
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (target.matches(".copy")) return copy(target);
  event.preventDefault();
  // The rest of a link may be older than what has been typed since.
  const name = target.dataset.sets ?? "page";
  const { searchParams } = new URL(target.getAttribute("href") ?? "", location.href);
  go({ [name]: searchParams.get(name) });
  if (name === "page") list.focus({ preventScroll: true });
  if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
});
for (const kind of ["pointermove", "pointerdown", "keydown", "wheel", "scroll"]) {
  addEventListener(kind, () => (attendedAt = Date.now()), { passive: true });
}
addEventListener("popstate", () => {
  const given = new URLSearchParams(location.search);
  if (form) {
    for (const name of ["q", "game"]) form[name].value = given.get(name) ?? "";
    form.free.checked = given.get("free") === form.free.value;
  }
  go({ page: given.get("page") });
});
addEventListener("resize", () => holdHeights(false));
document.addEventListener("visibilitychange", () => poll());
poll();
if (form) {
  form.addEventListener("input", (event) => readForm(form, event.target === form.q));
  form.addEventListener("change", () => (typing = false));
  form.addEventListener("submit", (event) => event.preventDefault());
  // On a slow link, the visitor may have used the form before this script arrived.
  const untouched = /** @type {HTMLFormElement} */ (form.cloneNode(true));
  untouched.reset();
  if ([...new FormData(form)].join() !== [...new FormData(untouched)].join()) readForm(form, true);
}
