// The racer's bytes, as the manual's page on the racer gives them.

export const Phase = { COUNTDOWN: 0, RACING: 1, RESULTS: 2 };
/** A countdown that has more seconds than this left is still waiting for players. */
export const COUNTDOWN_SECONDS = 2;

const BRIEFING = 1;
const LAP_TIME = 2;
const RESULTS = 3;
const TRACK = 4;
const FULL = 127;

/** @typedef {{x: number, y: number}} Point */
/** @typedef {ReturnType<typeof readCar>} Car */
/** @typedef {ReturnType<typeof readResult>} Result */
/** @typedef {ReturnType<typeof readTrack>} Track */
/** @typedef {ReturnType<typeof decodeState>} State */

/** Little-endian fields, one after another. */
class Reader {
  #view;
  #at = 0;

  constructor(/** @type {Uint8Array} */ bytes) {
    this.#view = new DataView(bytes.slice().buffer);
  }

  u8 = () => this.#view.getUint8(this.#take(1));
  u16 = () => this.#view.getUint16(this.#take(2), true);
  u32 = () => this.#view.getUint32(this.#take(4), true);
  f32 = () => this.#view.getFloat32(this.#take(4), true);

  text(/** @type {number} */ size) {
    const bytes = new Uint8Array(this.#view.buffer, this.#take(size), size);
    return new TextDecoder().decode(bytes).replace(/\0+$/, "");
  }

  /** Read rows until the bytes end. @template T @param {(reader: Reader) => T} readRow */
  rest(readRow) {
    const rows = [];
    while (this.#at < this.#view.byteLength) rows.push(readRow(this));
    return rows;
  }

  #take(/** @type {number} */ size) {
    this.#at += size;
    return this.#at - size;
  }
}

/** @param {number} number @param {number} throttle @param {number} steering From -1 to 1. */
export function encodeInput(number, throttle, steering) {
  return Uint8Array.of(number, number >> 8, throttle * FULL, steering * FULL);
}

/** The player's own car comes first. */
export function decodeState(/** @type {Uint8Array} */ bytes) {
  const read = new Reader(bytes);
  return {
    number: read.u16(),
    phase: read.u8(),
    seconds: read.u16() / 10,
    cars: Array.from({ length: read.u8() }, () => readCar(read)),
  };
}

/** A message of an unknown kind gives an empty object. */
export function decodeMessage(/** @type {Uint8Array} */ bytes) {
  const read = new Reader(bytes);
  const kind = read.u8();
  if (kind === BRIEFING) return { laps: read.u8() };
  if (kind === LAP_TIME) return { lap: read.u8(), seconds: read.u32() / 1000 };
  if (kind === RESULTS) return { results: read.rest(readResult) };
  if (kind === TRACK) return { track: readTrack(read) };
  return {};
}

function readCar(/** @type {Reader} */ read) {
  return {
    id: read.u32(),
    x: read.u16() / 8,
    y: read.u16() / 8,
    facing: direction((read.u8() / 256) * 2 * Math.PI),
    speed: (read.u8() - 50) * 2,
    laps: read.u8(),
    checkpoint: read.u8(),
    place: read.u8(),
    score: read.u16(),
  };
}

/** An angle cannot be blended where it wraps round, but a vector can. */
function direction(/** @type {number} */ angle) {
  return { x: Math.cos(angle), y: Math.sin(angle) };
}

function readResult(/** @type {Reader} */ read) {
  return {
    id: read.u32(),
    nick: read.text(32),
    laps: read.u8(),
    seconds: read.u32() / 1000,
    bestLap: read.u32() / 1000,
    score: read.u16(),
  };
}

function readTrack(/** @type {Reader} */ read) {
  return {
    title: read.text(64),
    laps: read.u8(),
    width: read.f32(),
    points: read.rest(() => ({ x: read.f32(), y: read.f32() })),
  };
}
