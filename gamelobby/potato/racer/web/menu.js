// The menu: the nick, the invitation, and what has gone wrong.

import { element, remembered, write } from "./page.js";

// A newcomer races at once, under a name that is made of these.
const MOODS = ["Bold", "Brisk", "Jolly", "Lucky", "Nimble", "Sly", "Swift", "Turbo", "Wild"];
const BEASTS = ["Badger", "Falcon", "Fox", "Gecko", "Hare", "Lynx", "Otter", "Puma", "Yak"];

const dialog = /** @type {HTMLDialogElement} */ (element("menu"));
const nickField = /** @type {HTMLInputElement} */ (element("nick"));
const invitation = /** @type {HTMLInputElement} */ (element("invitation"));
const keptNick = remembered("localStorage", "nick");
let hasSeat = false;

const anyOf = (/** @type {string[]} */ words) => words[Math.floor(Math.random() * words.length)];

/** Return the nick in the menu, and remember it for the next visit. */
export function chosenNick() {
  nickField.value = nickField.value.trim() || keptNick.get() || `${anyOf(MOODS)} ${anyOf(BEASTS)}`;
  keptNick.set(nickField.value);
  return nickField.value;
}

/** Show the room that the player is in. With none, the menu cannot be closed. */
export function showRoom(/** @type {string} */ code) {
  hasSeat = code !== "";
  for (const id of ["inviting", "close-menu"]) element(id).hidden = !hasSeat;
  write("rename", hasSeat ? "Save" : "Try again");
  write("code", code);
  invitation.value = new URL(`#room=${code}`, location.href).href;
}

/** @param {string} trouble @param {boolean} mayTakeBack Whether to offer the seat back. */
export function openMenu(trouble = "", mayTakeBack = false) {
  write("trouble", trouble);
  write("copy", "Copy");
  element("take-back").hidden = !mayTakeBack;
  if (!dialog.open) dialog.showModal();
}

export function openInvitation() {
  openMenu();
  element("copy").focus();
}

export function closeMenu() {
  dialog.close();
}

async function copyInvitation() {
  invitation.select();
  // The clipboard API is missing on plain HTTP, and may be refused anywhere.
  const copied = await navigator.clipboard?.writeText(invitation.value).then(
    () => true,
    () => false,
  );
  write("copy", copied || document.execCommand("copy") ? "Copied" : "Copy by hand");
}

element("open-menu").onclick = () => openMenu();
element("invite").onclick = openInvitation;
element("close-menu").onclick = closeMenu;
element("copy").onclick = copyInvitation;
element("share").hidden = !navigator.share;
// This rejects if the player thinks better of it.
element("share").onclick = () =>
  navigator.share({ title: "Race with me", url: invitation.value }).catch(() => {});
invitation.onclick = () => invitation.select();
dialog.onclose = () => hasSeat || dialog.showModal();
