// gamelobby's JavaScript client, for browsers and for Node 22. It mirrors the Python one.
//
//     const player = await join("wss://example.org/potato", { nick: "Ada" });
//
// It has four parts: join, the Player, the Link that outlasts connections, and the Level.

/** Give this as the `room` to open a private one. */
export const NEW_PRIVATE_ROOM = "*";

// The first byte of a binary message. Text messages are JSON records.
const STATE = 1;
const DEFLATED_STATE = 2;
const INPUT = 3;
const MESSAGE = 4;
// Sizes are in bytes.
const MAX_INPUT = { bytes: 253, json: 1024 };
const MAX_MESSAGE = 16 * 1024;
const MAX_BACKLOG = 1024 * 1024;
const MAX_VIEW = 64 * 1024;
const MAX_LEVEL = 256 * 1024 * 1024;
// Times are in seconds. The server sends something at least every two.
const CHORE = 0.25;
const STALLED = 5;
const RETRY = 1;
const LEAVING = 3;
// For smooth(): the states that are kept, and how far behind the picture is.
const KEPT_STATES = 32;
const STATES_BEHIND = 2;
const LEAST_DELAY = 0.05;
const UNSAFE_REDIRECT = "the server's redirect is not safe to follow";

const isState = (/** @type {any} */ news) => news[0] === STATE || news[0] === DEFLATED_STATE;
const now = () => performance.now() / 1000;
const utf8 = new TextDecoder();
const sleep = (/** @type {number} */ seconds) =>
  new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/**
 * @typedef {object} JoinOptions
 * @property {string | null} [nick]
 * @property {string | null} [room] A room's code, or NEW_PRIVATE_ROOM.
 * @property {Record<string, string>} [options] Up to 4 KiB of text for the world.
 * @property {string | null} [ticket] An earlier `player.ticket`, to take that seat over.
 * @property {number} [resume] Seconds for which to hold the seat if the link fails.
 * @property {number} [timeout] Seconds of silence, beyond those, before giving up.
 * @property {(level: Level) => unknown} [onLevel] Without it, no level is fetched.
 * @property {(state: any) => unknown} [onState]
 * @property {(data: any) => unknown} [onMessage]
 * @property {(view: Uint8Array) => any} [decode] Makes data of a binary game's states.
 */

/**
 * Join a game. This rejects with an Error whose message is the server's reason.
 *
 * @param {string | URL} url The server's `/potato`. It may be relative to the page.
 * @param {JoinOptions} [how]
 * @returns {Promise<Player>}
 */
export async function join(url, how = {}) {
  const request = {
    type: "connect",
    nick: how.nick ?? "",
    room: how.room ?? "",
    options: how.options ?? {},
    ticket: how.ticket ?? "",
    resume: how.resume ?? 30,
  };
  if (Object.values(request.options).some((value) => typeof value !== "string")) {
    throw new TypeError("each option must be a string");
  }
  let at = new URL(url, globalThis.location?.href);
  at.protocol = at.protocol.replace("http", "ws");
  for (const redirected of [false, true]) {
    const link = new Link(at, { ...request, redirected }, how.timeout ?? 15);
    const answer = await link.answer;
    if (answer.type === "accept") return new Player(link, answer, how);
    link.close();
    if (answer.type !== "redirect") throw new Error(answer.reason);
    if (!mayFollow(at, answer.url)) break;
    at = new URL(answer.url);
  }
  throw new Error(UNSAFE_REDIRECT);
}

/** A server must not be able to take away TLS, or aim us at our own network. */
function mayFollow(/** @type {URL} */ from, /** @type {string} */ to) {
  if (!URL.canParse(to)) return false;
  const { protocol, hostname } = new URL(to);
  const keepsTLS = protocol === "wss:" || protocol === from.protocol;
  return keepsTLS && reach(hostname) >= reach(from.hostname);
}

// These match a URL's hostname, in which an address has only one spelling.
const THIS_MACHINE = [/^(0|127)(\.\d+){3}$/, /^\[::/, /(^|\.)localhost\.?$/];
const PRIVATE_NETWORK = [
  /^10(\.\d+){3}$/,
  /^(169\.254|172\.(1[6-9]|2\d|3[01])|192\.168)(\.\d+){2}$/,
  /^100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7])(\.\d+){2}$/,
  /^\[f[c-e]\w\w:/,
  /^[^.:]+\.?$|\.(local|lan|internal|home\.arpa)\.?$/,
];

/** Return 0 for this machine, 1 for a private network, and 2 for the internet. */
function reach(/** @type {string} */ host) {
  if (THIS_MACHINE.some((pattern) => pattern.test(host))) return 0;
  return PRIVATE_NETWORK.some((pattern) => pattern.test(host)) ? 1 : 2;
}

/** A seat in a game. join() makes one. */
export class Player {
  /** @type {Record<number, string>} The other players' nicks, by id. */
  roster = {};
  /** @type {any} The latest state of this round. */
  state = null;
  /** @type {Level | null} The level, once it is loaded, if there is an `onLevel`. */
  level = null;
  /** @type {Error | null} Why the game is over for this player, unless by quit(). */
  error = null;

  #link;
  #how;
  #isJSON;
  #round = -1;
  #over = false;
  /** @type {{time: number, arrived: number, state: any}[]} */
  #history = [];
  // The server's time of what smooth() last returned.
  #shown = -Infinity;
  /** @type {Uint8Array | null} */
  #input = null;
  /** @type {(() => void)[]} */
  #waiters = [];

  /** @param {Link} link @param {any} accept @param {JoinOptions} how */
  constructor(link, accept, how) {
    /** @type {number} The id that the world knows it by. */
    this.id = accept.id;
    /** @type {string} Its nick, as the server gave it. */
    this.nick = accept.nick;
    /** @type {string} Its room's code. */
    this.room = accept.room;
    /** @type {string} A secret with which join() takes this seat over, as after a reload. */
    this.ticket = accept.ticket;
    this.#link = link;
    this.#how = how;
    this.#isJSON = accept.encoding === "json";
    // Inflating takes a while, so all news waits its turn, and first for join() to return.
    let turn = sleep(0);
    link.listen((news) => {
      const arrived = now();
      turn = turn.then(() => this.#hear(news, arrived)).catch(console.error);
    });
    link.onChore = () => this.#sendInput();
  }

  /** The round trip to the server in seconds, once it has been measured. */
  get rtt() {
    return this.#link.rtt;
  }

  /** Whether the link is down, and is being tried again. */
  get away() {
    return !this.#over && this.#link.down;
  }

  /** Whether states are arriving. */
  get playing() {
    return this.#history.length > 0 && !this.#over && !this.away;
  }

  /** Set the controls. They are sent again and again until they are set anew. */
  control(/** @type {any} */ data) {
    const input = this.#encode(INPUT, data, this.#isJSON ? MAX_INPUT.json : MAX_INPUT.bytes);
    if (String(input) === String(this.#input)) return;
    this.#input = input;
    this.#sendInput();
  }

  /** Send a message to the room's handler. It arrives once, and in order. */
  send(/** @type {any} */ data) {
    this.#link.send(this.#encode(MESSAGE, data, MAX_MESSAGE));
  }

  /**
   * Return the state as it was a moment ago, for drawing. It never runs backwards.
   *
   * The numbers under `keys`, at any depth, are blended between two states. The items
   * of an array are paired by their `id`, or else by their places.
   */
  smooth(/** @type {string[]} */ ...keys) {
    const states = this.#history;
    if (!states.length) return null;
    // The state that came quickest tells best how the two clocks differ.
    const offset = Math.max(...states.map((each) => each.time - each.arrived));
    const gaps = states.slice(1).map((each, at) => each.time - states[at].time);
    const usualGap = gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 0;
    const delay = Math.max(LEAST_DELAY, STATES_BEHIND * usualGap);
    const wanted = Math.min(now() + offset - delay, states[states.length - 1].time);
    this.#shown = Math.max(this.#shown, wanted, states[0].time);
    const next = states.findIndex((each) => each.time > this.#shown);
    if (next < 0) return this.state;
    const before = states[next - 1];
    const after = states[next];
    const part = (this.#shown - before.time) / (after.time - before.time);
    return blend(before.state, after.state, part, keys);
  }

  /** Wait for this round's first state. This rejects if the game ends first. */
  async untilPlaying() {
    while (!this.playing && !this.#over) await this.#change();
    if (this.#over) throw this.error ?? new Error("this player has quit");
  }

  /** Wait for the end. This resolves after quit(), and otherwise rejects with why. */
  async untilOver() {
    while (!this.#over) await this.#change();
    if (this.error) throw this.error;
  }

  /** Leave the game. Messages that were sent get up to 3 s to arrive. */
  async quit() {
    this.#end(null);
    await this.#link.closed;
  }

  #change() {
    return new Promise((resolve) => this.#waiters.push(() => resolve(null)));
  }

  #notify() {
    for (const wake of this.#waiters.splice(0)) wake();
  }

  #end(/** @type {Error | null} */ error) {
    if (this.#over) return;
    this.#over = true;
    this.error = error;
    this.#link.quit();
    this.#notify();
  }

  #encode(/** @type {number} */ kind, /** @type {any} */ data, /** @type {number} */ limit) {
    if (this.#isJSON) data = toJSON(data ?? null);
    if (typeof data === "string") data = new TextEncoder().encode(data);
    if (!(data instanceof Uint8Array)) throw new TypeError("this game takes a Uint8Array");
    if (data.length > limit) throw new RangeError(`${data.length} bytes do not fit in ${limit}`);
    return Uint8Array.from([kind, ...data]);
  }

  #decode(/** @type {Uint8Array} */ bytes) {
    return this.#isJSON ? JSON.parse(utf8.decode(bytes)) : bytes;
  }

  #sendInput() {
    if (this.#input && this.playing) this.#link.sendInput(this.#input);
  }

  async #hear(/** @type {any} */ news, /** @type {number} */ arrived) {
    if (this.#over) return;
    if (news instanceof Uint8Array) {
      if (isState(news)) await this.#hearState(news, arrived);
      if (news[0] === MESSAGE) this.#how.onMessage?.(this.#decode(news.slice(1)));
    } else if (news.type === "level") {
      this.#round = news.round;
      this.#history = [];
      this.level = this.state = null;
      this.roster = {};
      this.#load(news).catch((error) => this.#end(error));
    } else if (news.type === "join") {
      this.roster[news.id] = news.nick;
    } else if (news.type === "part") {
      delete this.roster[news.id];
    } else if (news.type === "quit") {
      this.#link.close();
      this.#end(new Error(news.reason));
    }
  }

  async #hearState(/** @type {Uint8Array} */ bytes, /** @type {number} */ arrived) {
    const time = new DataView(bytes.buffer).getFloat64(1, true);
    let view = bytes.slice(9);
    if (bytes[0] === DEFLATED_STATE) view = await inflate(view, "deflate", MAX_VIEW);
    if (this.#over) return;
    this.state = this.#how.decode ? this.#how.decode(view) : this.#decode(view);
    const count = this.#history.push({ time, arrived, state: this.state });
    if (count > KEPT_STATES) this.#history.shift();
    if (count === 1) this.#sendInput();
    this.#notify();
    this.#how.onState?.(this.state);
  }

  async #load(/** @type {any} */ { round, name, sha256 }) {
    if (name && this.#how.onLevel) {
      // Only the server's own copy is sure to be this version, since we hash nothing.
      const path = `levels/${encodeURIComponent(name)}.zip?sha256=${sha256}`;
      const url = new URL(path, this.#link.url.href.replace(/^ws/, "http"));
      const isWanted = () => round === this.#round && !this.#over;
      const bytes = await download(url, isWanted);
      if (!isWanted()) return;
      if (!bytes) throw new Error(`level ${name} cannot be fetched`);
      const level = new Level(name, sha256, bytes);
      await this.#how.onLevel(level);
      if (isWanted()) this.level = level;
    }
    this.#link.send({ type: "ready", round });
  }
}

/** Half of a surrogate pair, as slice() may leave, would make the server end the game. */
function toJSON(/** @type {unknown} */ data) {
  return JSON.stringify(data, (_, value) =>
    typeof value === "string" ? value.toWellFormed() : value,
  );
}

/**
 * Return `before`, with each number under one of `keys` moved towards `after`'s.
 *
 * @param {any} before @param {any} after @param {number} part @param {string[]} keys
 * @returns {any}
 */
function blend(before, after, part, keys, named = false) {
  if (named && typeof before === "number" && typeof after === "number") {
    return before + (after - before) * part;
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    const later = new Map(after.map((item, at) => [identity(item, at), item]));
    return before.map((item, at) => blend(item, later.get(identity(item, at)), part, keys, named));
  }
  if (!isPlainObject(before) || !isPlainObject(after)) return before;
  const blended = { ...before };
  for (const key of Object.keys(before)) {
    blended[key] = blend(before[key], after[key], part, keys, named || keys.includes(key));
  }
  return blended;
}

function isPlainObject(/** @type {unknown} */ value) {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** Return what an item of an array is known by in the next state. */
function identity(/** @type {any} */ item, /** @type {number} */ at) {
  return item?.id === undefined ? at : String(item.id);
}

/**
 * The way to the server, which goes on from one connection to the next.
 *
 * Each end counts the other's records, and keeps its own until they are acknowledged.
 */
class Link {
  /** @type {number | null} */
  rtt = null;
  onChore = () => {};

  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {(string | Uint8Array)[]} */
  #unacknowledged = [];
  #backlog = 0;
  #sent = 0;
  #received = 0;
  /** @type {{session: string, ticket: string} | null} What it resumes with, if it may. */
  #secrets = null;
  // Whether the socket takes records: it is open, and has caught up with the last one.
  #inStep = false;
  // The seconds since the server, and since this socket, was heard from. They are counted
  // in chores, so that a device which has slept still tries again.
  #quiet = 0;
  #socketQuiet = 0;
  #patience;
  #chores;
  #leaving = false;
  /** @type {any[]} */
  #early = [];
  /** @type {(news: any) => void} */
  #tell = () => {};
  #markClosed = () => {};

  /** @param {URL} url @param {object} request @param {number} timeout */
  constructor(url, request, timeout) {
    this.url = url;
    /** @type {Promise<any>} The server's first record. */
    this.answer = new Promise((resolve) => {
      this.#tell = (news) => {
        this.#tell = (more) => this.#early.push(more);
        resolve(news);
      };
    });
    this.closed = new Promise((resolve) => {
      this.#markClosed = () => resolve(null);
    });
    this.#patience = timeout;
    this.send(request);
    this.#connect();
    this.#chores = setInterval(() => this.#doChores(), CHORE * 1000);
  }

  get down() {
    return !this.#inStep || this.#quiet > STALLED;
  }

  /** Pass on all that follows the answer: records, and the bytes of the rest. */
  listen(/** @type {(news: any) => void} */ tell) {
    this.#tell = tell;
    this.#early.splice(0).forEach(tell);
  }

  send(/** @type {object | Uint8Array} */ record) {
    if (this.#leaving) return;
    const data = record instanceof Uint8Array ? record : toJSON(record);
    this.#unacknowledged.push(data);
    this.#sent += 1;
    this.#backlog += data.length;
    if (this.#backlog > MAX_BACKLOG) this.#fail("too many messages were waiting to be sent");
    else if (this.#inStep) this.#socket?.send(data);
  }

  sendInput(/** @type {Uint8Array} */ input) {
    if (this.#inStep) this.#socket?.send(input);
  }

  /** Tell the server that we are leaving. It then closes the connection. */
  quit() {
    this.send({ type: "quit" });
    this.#leaving = true;
    this.#patience = LEAVING;
    this.#quiet = 0;
  }

  close() {
    clearInterval(this.#chores);
    this.#leaving = true;
    this.#disconnect();
    this.#markClosed();
  }

  #fail(/** @type {string} */ reason) {
    this.close();
    this.#tell({ type: "quit", reason });
  }

  #connect() {
    const socket = new WebSocket(this.url);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      const resume = { type: "resume", ...this.#secrets, received: this.#received };
      if (this.#secrets) socket.send(toJSON(resume));
      else this.#catchUp();
    };
    socket.onmessage = (event) => this.#hear(event.data);
    socket.onclose = socket.onerror = () => {
      if (this.#leaving && this.#inStep) this.close();
      else if (this.#secrets) this.#disconnect();
      else if (this.#inStep) this.#fail("the connection was lost");
      else this.#fail(`cannot connect to ${this.url.host}`);
    };
    this.#socket = socket;
    this.#socketQuiet = 0;
  }

  #disconnect() {
    const socket = this.#socket;
    this.#socket = null;
    this.#inStep = false;
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = socket.onerror = null;
    socket.close();
  }

  #catchUp() {
    this.#inStep = true;
    for (const data of this.#unacknowledged) this.#socket?.send(data);
  }

  #hear(/** @type {string | ArrayBuffer} */ data) {
    const news = typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
    if (news.type === "redirect" && this.#secrets) return this.#resumeAt(news.url);
    this.#socketQuiet = 0;
    if (!this.#leaving) this.#quiet = 0;
    if (news.type === "ack") return this.#hearAck(news);
    if (!isState(news)) this.#received += 1;
    if (news.type === "accept") {
      if (news.session) this.#secrets = { session: news.session, ticket: news.ticket };
      this.#patience += news.resume;
    }
    this.#tell(news);
  }

  /** A balancer has given us another node, which says where ours is. */
  #resumeAt(/** @type {string} */ url) {
    if (!mayFollow(this.url, url)) return this.#fail(UNSAFE_REDIRECT);
    this.url = new URL(url);
    this.#disconnect();
  }

  #hearAck(/** @type {any} */ { received, rtt }) {
    this.rtt = rtt;
    while (this.#unacknowledged.length > Math.max(0, this.#sent - received)) {
      this.#backlog -= this.#unacknowledged.shift()?.length ?? 0;
    }
    if (!this.#inStep) this.#catchUp();
    this.#socket?.send(toJSON({ type: "ack", received: this.#received }));
  }

  #doChores() {
    this.#quiet += CHORE;
    this.#socketQuiet += CHORE;
    if (this.#quiet > this.#patience) return this.#fail(`${this.url.host} went silent`);
    if (this.#secrets && this.#socketQuiet >= (this.#socket ? STALLED : RETRY)) {
      this.#disconnect();
      this.#connect();
    }
    this.onChore();
  }
}

// From the zip format: what two of its records begin with, and a method of compression.
const ZIP_END = 0x06054b50;
const ZIP_ENTRY = 0x02014b50;
const ZIP_DEFLATED = 8;

/** A level's zip archive. */
export class Level {
  /** @type {Map<string, {deflated: boolean, packed: Uint8Array}>} */
  #members = new Map();

  /** @param {string} name @param {string} sha256 @param {Uint8Array} bytes */
  constructor(name, sha256, bytes) {
    this.name = name;
    this.sha256 = sha256;
    /** The whole archive. */
    this.bytes = bytes;
    const view = new DataView(bytes.buffer);
    const u16 = (/** @type {number} */ at) => view.getUint16(at, true);
    const u32 = (/** @type {number} */ at) => {
      const value = view.getUint32(at, true);
      if (value === 0xffffffff) throw new Error(`level ${name} is a ZIP64; zip it again`);
      return value;
    };
    // The zip's last record says where its index is. Each entry points to its data.
    let end = bytes.length - 22;
    while (view.getUint32(end, true) !== ZIP_END) end -= 1;
    let entry = u32(end + 16);
    while (u32(entry) === ZIP_ENTRY) {
      const pathEnd = entry + 46 + u16(entry + 28);
      const path = utf8.decode(bytes.subarray(entry + 46, pathEnd)).replaceAll("\\", "/");
      const header = u32(entry + 42);
      const start = header + 30 + u16(header + 26) + u16(header + 28);
      const packed = bytes.subarray(start, start + u32(entry + 20));
      if (!path.endsWith("/") && !path.startsWith("__MACOSX/")) {
        const deflated = u16(entry + 10) === ZIP_DEFLATED;
        this.#members.set(path.replace(/^\.\//, ""), { deflated, packed });
      }
      entry = pathEnd + u16(entry + 30) + u16(entry + 32);
    }
  }

  /** The names of the files in it. */
  get members() {
    return [...this.#members.keys()].sort();
  }

  /** Return a file's bytes. Case does not matter, nor a folder around everything. */
  async read(/** @type {string} */ name) {
    const isIt = (/** @type {string} */ path) => path.toLowerCase() === name.toLowerCase();
    const isInside = (/** @type {string} */ path) => isIt(path.slice(path.indexOf("/") + 1));
    const paths = this.members;
    const member = this.#members.get(paths.find(isIt) ?? paths.find(isInside) ?? "");
    if (!member) throw new Error(`level ${this.name} has no ${name}`);
    if (!member.deflated) return member.packed.slice();
    return inflate(member.packed, "deflate-raw", MAX_LEVEL);
  }

  /** Return a file's text. */
  async text(/** @type {string} */ name) {
    return utf8.decode(await this.read(name));
  }
}

/** Return a level's bytes, or null. Try for a while if the link fails or the server is busy. */
async function download(/** @type {URL} */ url, /** @type {() => boolean} */ isWanted) {
  for (let wait = 0.5; wait < 30 && isWanted(); wait *= 2) {
    try {
      const response = await fetch(url);
      if (response.ok && response.body) return await readAll(response.body, MAX_LEVEL);
      if (response.status !== 429 && response.status < 500) break;
    } catch (error) {
      // A failure of the network is a TypeError.
      if (!(error instanceof TypeError)) throw error;
    }
    await sleep(wait);
  }
  return null;
}

/** @param {Uint8Array} bytes @param {CompressionFormat} format @param {number} limit */
function inflate(bytes, format, limit) {
  const inflater = new DecompressionStream(format);
  const writer = inflater.writable.getWriter();
  // The reader gets the error too, if there is one.
  Promise.allSettled([writer.write(bytes.slice()), writer.close()]);
  return readAll(inflater.readable, limit);
}

/** @param {ReadableStream<Uint8Array>} stream @param {number} limit */
async function readAll(stream, limit) {
  const reader = stream.getReader();
  const chunks = [];
  let size = 0;
  for (let next = await reader.read(); !next.done; next = await reader.read()) {
    chunks.push({ at: size, bytes: next.value });
    size += next.value.length;
    if (size > limit) {
      await reader.cancel();
      throw new Error(`the server sent more than ${limit} bytes`);
    }
  }
  const whole = new Uint8Array(size);
  for (const { at, bytes } of chunks) whole.set(bytes, at);
  return whole;
}
