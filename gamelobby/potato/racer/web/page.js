// Small helpers for the document.

/** Return the element with an id. */
export function element(/** @type {string} */ id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Set an element's text, and say whether that changed it. */
export function write(/** @type {string} */ id, /** @type {string} */ text) {
  const changed = element(id).textContent !== text;
  if (changed) element(id).textContent = text;
  return changed;
}

/**
 * Return a text that outlasts the page. If the browser forbids storage, it is only forgotten.
 *
 * @param {"localStorage" | "sessionStorage"} storage @param {string} name
 */
export function remembered(storage, name) {
  // Two servers may share an origin, under different paths.
  const key = `${new URL(".", location.href).pathname}${name}`;
  return {
    get() {
      try {
        return window[storage].getItem(key) ?? "";
      } catch {
        return "";
      }
    },
    set(/** @type {string} */ text) {
      try {
        window[storage].setItem(key, text);
      } catch {
        // The race goes on without it.
      }
    },
  };
}
