// The keys and the touch pads, as a throttle and a steering from -1 to 1.

import { element } from "./page.js";

/** @type {Record<string, string>} By a key's place, so that WASD suits any layout. */
const KEYS = {
  ArrowUp: "go",
  ArrowDown: "brake",
  ArrowLeft: "left",
  ArrowRight: "right",
  KeyW: "go",
  KeyS: "brake",
  KeyA: "left",
  KeyD: "right",
};

/** Call `drive` whenever the controls change. */
export function watchControls(/** @type {(throttle: number, steering: number) => void} */ drive) {
  /** @type {Map<string | number, string | undefined>} What each key or finger is on. */
  const held = new Map();
  const pads = element("pads");

  function changed() {
    const controls = new Set(held.values());
    const on = (/** @type {string} */ control) => Number(controls.has(control));
    for (const pad of pads.querySelectorAll("div")) {
      pad.classList.toggle("held", controls.has(pad.dataset.control));
    }
    if (controls.has("go")) element("hint").hidden = true;
    drive(on("go") - on("brake"), on("right") - on("left"));
  }

  /** A thumb may slide from one pad to the next, and holds the last if it slips off. */
  function touch(/** @type {PointerEvent} */ event) {
    const under = document.elementFromPoint(event.clientX, event.clientY);
    const control = under?.getAttribute("data-control");
    if (!control || control === held.get(event.pointerId)) return;
    held.set(event.pointerId, control);
    changed();
  }

  addEventListener("keydown", (event) => {
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!KEYS[event.code] || isShortcut || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    held.set(event.code, KEYS[event.code]);
    changed();
  });
  addEventListener("keyup", (event) => held.delete(event.code) && changed());
  pads.addEventListener("pointerdown", touch);
  pads.addEventListener("pointermove", (event) => event.buttons && touch(event));
  addEventListener("pointerup", (event) => held.delete(event.pointerId) && changed());
  addEventListener("pointercancel", (event) => held.delete(event.pointerId) && changed());
  // A long press would open a menu, and on iOS a magnifier.
  pads.addEventListener("contextmenu", (event) => event.preventDefault());
  pads.addEventListener("touchstart", (event) => event.preventDefault());
  // A window that has lost the focus hears of no release.
  addEventListener("blur", () => {
    held.clear();
    changed();
  });
}
