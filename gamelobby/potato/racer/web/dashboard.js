// The words over the picture: place, laps and times, the countdown, standings and results.
// Nicks come from strangers, so they are only ever set as text.

import { paintOf } from "./cars.js";
import { element, write } from "./page.js";
import { now } from "./race.js";
import { COUNTDOWN_SECONDS, Phase } from "./wire.js";

/** @import { Race } from "./race.js" */
/** @import { Result, State } from "./wire.js" */
/** @typedef {{id: number, cells: (string | number)[]}} Row */

// For how many seconds a new lap is announced.
const ANNOUNCED = 1.2;
const ORDINALS = new Intl.PluralRules("en", { type: "ordinal" });
/** @type {Record<string, string>} */
const ENDINGS = { one: "st", two: "nd", few: "rd", other: "th" };
const calm = matchMedia("(prefers-reduced-motion)");

/** @type {Record<string, string>} What each list last showed. */
const shown = {};

export function showDashboard(/** @type {Race} */ race, /** @type {State} */ state) {
  const [mine] = state.cars;
  const isDriving = state.phase === Phase.RACING && mine.laps < race.laps;
  const lapTime = isDriving && race.lapBegan ? now() - race.lapBegan : null;
  const field = Object.keys(race.player.roster).length + 1;
  element("dashboard").hidden = false;
  write("driver", race.player.nick);
  write("place", `${mine.place}/${Math.max(field, mine.place)}`);
  write("lap", `${Math.min(mine.laps + 1, race.laps)}/${race.laps}`);
  write("time", stopwatch(isDriving ? lapTime : race.lapTimes.at(-1)));
  write("best", stopwatch(race.lapTimes.length && Math.min(...race.lapTimes)));

  const [banner, caption] = announcement(race, state, lapTime);
  write("caption", caption);
  if (write("banner", banner) && !calm.matches) {
    element("banner").animate({ scale: [1.5, 1], opacity: [0, 1] }, 180);
  }
  const ranked = state.cars.toSorted((a, b) => a.place - b.place);
  const rows = ranked.map(({ id, place }) => ({ id, cells: [place, race.nickOf(id)] }));
  showRows("standings", "li", "span", rows, mine.id);

  element("results").hidden = !race.results;
  if (race.results) showResults(race.results, state);
}

/**
 * Return the large words and the small ones for the middle of the page.
 *
 * @param {Race} race @param {State} state @param {number | null} lapTime
 */
function announcement(race, state, lapTime) {
  const [mine] = state.cars;
  const left = Math.ceil(state.seconds);
  if (race.results) return ["", ""];
  if (state.phase === Phase.COUNTDOWN) {
    if (state.seconds > COUNTDOWN_SECONDS) return ["Get ready", "Waiting for the others"];
    const laps = race.laps === 1 ? "1 lap" : `${race.laps} laps`;
    return [String(left || 1), `${race.track?.title}, ${laps}`];
  }
  if (mine.laps >= race.laps) {
    return [`${ordinal(mine.place)}!`, `The others have ${left} s to finish`];
  }
  if (lapTime !== null && lapTime < ANNOUNCED) {
    if (!mine.laps) return ["Go!", ""];
    const lap = mine.laps + 1 === race.laps ? "Last lap" : `Lap ${mine.laps + 1}`;
    return [lap, stopwatch(race.lapTimes[mine.laps - 1])];
  }
  return ["", left <= 15 ? `${left} s to finish` : ""];
}

function showResults(/** @type {Result[]} */ results, /** @type {State} */ state) {
  const { id } = state.cars[0];
  const place = results.findIndex((result) => result.id === id && result.seconds) + 1;
  const verdict = place === 1 ? "You win!" : `You came ${ordinal(place)}`;
  write("verdict", place ? verdict : "The race is over");
  write("next", state.phase === Phase.RESULTS ? `Next race in ${Math.ceil(state.seconds)} s` : "");
  const rows = results.map((each, at) => ({
    id: each.id,
    cells: [at + 1, each.nick, stopwatch(each.seconds), stopwatch(each.bestLap), each.score],
  }));
  showRows("places", "tr", "td", rows, id);
}

/**
 * Fill a list or a table, if it has changed. A row's second cell is the nick.
 *
 * @param {string} list @param {string} rowTag @param {string} cellTag
 * @param {Row[]} rows @param {number} myId
 */
function showRows(list, rowTag, cellTag, rows, myId) {
  const content = JSON.stringify([rows, myId]);
  if (shown[list] === content) return;
  shown[list] = content;
  element(list).replaceChildren();
  for (const { id, cells } of rows) {
    const row = element(list).appendChild(document.createElement(rowTag));
    row.classList.toggle("mine", id === myId);
    row.style.setProperty("--paint", paintOf(id));
    for (const text of cells) {
      row.appendChild(document.createElement(cellTag)).textContent = String(text);
    }
    row.children[1].className = "name";
  }
}

function ordinal(/** @type {number} */ place) {
  return place + ENDINGS[ORDINALS.select(place)];
}

/** Return a time such as 1:02.35, or a dash for none. */
function stopwatch(/** @type {number | null | undefined} */ seconds) {
  if (!seconds) return "–";
  const hundredths = Math.round(seconds * 100);
  const rest = ((hundredths % 6000) / 100).toFixed(2).padStart(5, "0");
  return `${Math.floor(hundredths / 6000)}:${rest}`;
}
