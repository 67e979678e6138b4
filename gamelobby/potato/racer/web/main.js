// The racer's page. It joins a race as soon as it opens, and draws each frame.

import { watchControls } from "./controls.js";
import { showDashboard } from "./dashboard.js";
import { NEW_PRIVATE_ROOM } from "./gamelobby.js";
import { chosenNick, closeMenu, openInvitation, openMenu, showRoom } from "./menu.js";
import { element, remembered, write } from "./page.js";
import { Picture } from "./picture.js";
import { now, Race } from "./race.js";

// Each tab has its own seat, which a reload takes over.
const ticket = remembered("sessionStorage", "ticket");
/** @type {Race | null} */
let race = null;
/** @type {Picture | null} */
let picture = null;
let isJoining = false;
let lastFrame = now();

const invitedTo = () => new URLSearchParams(location.hash.slice(1)).get("room") ?? "";

/** Join the room with a code, a new private one, or with "" any public one. */
async function enter(/** @type {string} */ room, seat = "") {
  if (isJoining) return;
  isJoining = true;
  const old = race;
  try {
    // A room closes with its last player, so to stay in one, the new seat comes first.
    if (room !== old?.player.room) await leave();
    const joined = await Race.join(chosenNick(), room, seat);
    leave();
    begin(joined, room);
  } catch (error) {
    openMenu(`Could not join: ${/** @type {Error} */ (error).message}.`);
  }
  isJoining = false;
}

function begin(/** @type {Race} */ joined, /** @type {string} */ askedFor) {
  const { player } = joined;
  race = joined;
  ticket.set(player.ticket);
  history.replaceState(null, "", askedFor ? `#room=${player.room}` : location.pathname);
  showRoom(player.room);
  if (askedFor === NEW_PRIVATE_ROOM) openInvitation();
  else closeMenu();
  player.untilOver().catch((error) => {
    leave();
    openMenu(`You are out of the race: ${error.message}.`, error.message.includes("taken over"));
  });
}

function leave() {
  const leaving = race?.player.quit();
  race = null;
  showRoom("");
  return leaving;
}

function drawFrame() {
  requestAnimationFrame(drawFrame);
  const seconds = now() - lastFrame;
  lastFrame += seconds;
  const down = race?.player.away ? "The connection is down. Trying again…" : "";
  write("link", isJoining ? "Joining…" : down);
  const state = race?.state;
  if (!race?.track || !state) return;
  if (picture?.track !== race.track) picture = new Picture(race.track);
  picture.draw(race, state, seconds);
  showDashboard(race, state);
}

element("race-now").onclick = () => enter("");
element("race-friends").onclick = () => enter(NEW_PRIVATE_ROOM);
element("take-back").onclick = () => enter("", ticket.get());
element("naming").onsubmit = (event) => {
  event.preventDefault();
  if (chosenNick() === race?.player.nick) closeMenu();
  else enter(race?.player.room ?? invitedTo());
};
addEventListener("hashchange", () => invitedTo() === race?.player.room || enter(invitedTo()));
watchControls((throttle, steering) => race?.drive(throttle, steering));

enter(invitedTo(), ticket.get());
drawFrame();
