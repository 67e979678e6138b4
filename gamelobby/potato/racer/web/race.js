// A seat in a room, and what the server has said of the race there.

import { join } from "./gamelobby.js";
import { decodeMessage, decodeState, encodeInput, Phase } from "./wire.js";

/** @import { Player } from "./gamelobby.js" */
/** @import { Result, State, Track } from "./wire.js" */

export const now = () => performance.now() / 1000;

export class Race {
  /** @type {Track | null} */
  track = null;
  laps = 0;
  /** @type {number[]} The seconds that each of this player's laps took. */
  lapTimes = [];
  /** @type {Result[] | null} */
  results = null;
  /** @type {number | null} When this lap began. After a reload, that is not known. */
  lapBegan = null;

  /** @type {State | null} */
  #last = null;
  #isNewCar;
  #inputs = 0;

  /** @param {string} nick @param {string} room @param {string} ticket */
  static async join(nick, room, ticket) {
    const player = await join("../potato", {
      nick,
      room,
      ticket,
      decode: decodeState,
      onState: (state) => race.#hearState(state),
      onMessage: (bytes) => race.#hearMessage(bytes),
    });
    /** @type {Race} */
    const race = new Race(player, player.ticket !== ticket);
    return race;
  }

  /** @param {Player} player @param {boolean} isNewCar */
  constructor(player, isNewCar) {
    this.player = player;
    this.#isNewCar = isNewCar;
  }

  /** @returns {State | null} The race as it is to be drawn now. */
  get state() {
    return this.player.smooth("x", "y", "speed");
  }

  nickOf(/** @type {number} */ id) {
    return id === this.player.id ? this.player.nick : (this.player.roster[id] ?? "");
  }

  drive(/** @type {number} */ throttle, /** @type {number} */ steering) {
    this.#inputs += 1;
    this.player.control(encodeInput(this.#inputs, throttle, steering));
  }

  #hearState(/** @type {State} */ state) {
    const last = this.#last;
    const isNewLap = last
      ? last.phase !== Phase.RACING || last.cars[0].laps !== state.cars[0].laps
      : this.#isNewCar;
    if (state.phase === Phase.RACING && isNewLap) this.lapBegan = now();
    this.#last = state;
  }

  #hearMessage(/** @type {Uint8Array} */ bytes) {
    const message = decodeMessage(bytes);
    if (message.laps) {
      this.laps = message.laps;
      this.lapTimes = [];
      this.results = null;
    }
    if (message.lap) this.lapTimes[message.lap - 1] = message.seconds;
    if (message.results) this.results = message.results;
    if (message.track) this.track = message.track;
  }
}
