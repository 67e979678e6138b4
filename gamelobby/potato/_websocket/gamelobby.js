// gamelobby's JavaScript client, for browsers and for Node 22. It mirrors the Python one.
//
//     const player = await join("wss://example.org/potato", { nick: "Ada" });
//
// It has four parts: join, the Player, the Link that outlasts connections, and the Level.

/** Give this as the `room` to open a private one. */
export const NEW_PRIVATE_ROOM = "*";

// The first byte of a binary message. Text messages are JSON records.
const [STATE, DEFLATED_STATE, INPUT, MESSAGE] = [1, 2, 3, 4];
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

const now = () => performance.now() / 1000;
const utf8 = new TextDecoder();

/**
 * @typedef {object} JoinOptions
 * @property {string} [nick]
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
  const { nick = "", options = {}, resume = 30, timeout = 15 } = how;
  if (Object.values(options).some((value) => typeof value !== "string")) {
    throw new TypeError("each option must be a string");
  }
  const [room, ticket] = [how.room ?? "", how.ticket ?? ""];
  let at = new URL(new URL(url, globalThis.location?.href).href.replace(/^http/, "ws"));
  for (const redirected of [false, true]) {
    const request = { type: "connect", nick, room, options, ticket, resume, redirected };
    const link = new Link(at, request, timeout);
    const answer = await link.answer;
    if (answer.type === "accept") return new Player(link, answer, how);
    link.close();
    if (answer.type !== "redirect") throw new Error(answer.reason);
    if (!mayFollow(at, answer.url)) break;
    at = new URL(answer.url);
  }
  throw new Error("the server sent us on to somewhere that we will not go");
}

/** A server must not be able to take away TLS, or aim us at our own network. */
function mayFollow(/** @type {URL} */ from, /** @type {string} */ to) {
  if (!URL.canParse(to)) return false;
  const { protocol, hostname } = new URL(to);
  const isSafe = protocol === "wss:" || (protocol === "ws:" && from.protocol === "ws:");
  return isSafe && reach(hostname) >= reach(from.hostname);
}

/** Return 0 for this machine, 1 for a private network, and 2 for the internet. */
function reach(/** @type {string} */ host) {
  if (/^(127\.|0\.|\[::1?\]|\[::ffff:)|(^|\.)localhost\.?$/.test(host)) return 0;
  const v4 = /^(10|169\.254|172\.(1[6-9]|2\d|3[01])|192\.168|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$/;
  return v4.test(host) || /^\[f[c-e]|^[^.:]+\.?$|\.(local|lan|internal)\.?$/.test(host) ? 1 : 2;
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
    let turn = new Promise((resolve) => setTimeout(resolve));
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
    const input = this.#encode(INPUT, data, this.#isJSON ? 1024 : 253);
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
    const [before, after] = [states[next - 1], states[next]];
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
    [this.#over, this.error] = [true, error];
    this.#link.quit();
    this.#notify();
  }

  #encode(/** @type {number} */ kind, /** @type {any} */ data, /** @type {number} */ limit) {
    if (this.#isJSON) data = JSON.stringify(data) ?? "null";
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
      if (news[0] !== MESSAGE) await this.#hearState(news, arrived);
      else this.#how.onMessage?.(this.#decode(news.slice(1)));
    } else if (news.type === "level") {
      [this.#round, this.#history, this.#shown] = [news.round, [], -Infinity];
      [this.level, this.state, this.roster] = [null, null, {}];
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
      const response = await fetchLevel(new URL(path, this.#link.url.href.replace(/^ws/, "http")));
      if (round !== this.#round) return;
      if (!response.body || !response.ok) throw new Error(`level ${name} cannot be fetched`);
      const level = new Level(name, sha256, await readAll(response.body, MAX_LEVEL));
      if (round !== this.#round) return;
      await this.#how.onLevel(level);
      if (round === this.#round) this.level = level;
    }
    this.#link.send({ type: "ready", round });
  }
}

/**
 * Return `before`, with each number under one of `keys` moved towards `after`'s.
 *
 * @type {(before: any, after: any, part: number, keys: string[], named?: boolean) => any}
 */
const blend = (before, after, part, keys, named = false) => {
  if (named && typeof before === "number" && typeof after === "number") {
    return before + (after - before) * part;
  }
  if (Array.isArray(before) && Array.isArray(after)) {
    const later = new Map(after.map((item, at) => [identity(item, at), item]));
    return before.map((item, at) => blend(item, later.get(identity(item, at)), part, keys, named));
  }
  if (!isObject(before) || !isObject(after)) return before;
  return Object.fromEntries(
    Object.entries(before).map(([key, value]) => [
      key,
      blend(value, after[key], part, keys, named || keys.includes(key)),
    ]),
  );
};

const isObject = (/** @type {unknown} */ value) => Object.prototype.toString.call(value) === "[object Object]";

/** Return what an item of an array is known by in the next state. */
const identity = (/** @type {any} */ item, /** @type {number} */ at) =>
  item?.id === undefined ? at : String(item.id);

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
  #session = "";
  // Whether the socket takes records: it is open, and has caught up with the last one.
  #inStep = false;
  // These are counted in chores, so that a device which has slept still tries again.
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
    this.closed = new Promise((resolve) => (this.#markClosed = () => resolve(null)));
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
    const data = record instanceof Uint8Array ? record : JSON.stringify(record);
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
    [this.#leaving, this.#patience, this.#quiet] = [true, LEAVING, 0];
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
    const socket = (this.#socket = new WebSocket(this.url));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      if (!this.#session) return this.#catchUp();
      socket.send(JSON.stringify({ type: "resume", session: this.#session, received: this.#received }));
    };
    socket.onmessage = (event) => this.#hear(event.data);
    socket.onclose = socket.onerror = () => {
      if (this.#leaving && this.#inStep) this.close();
      else if (this.#session) this.#disconnect();
      else this.#fail(this.#received ? "the connection was lost" : `cannot reach ${this.url.host}`);
    };
    this.#socketQuiet = 0;
  }

  #disconnect() {
    const socket = this.#socket;
    [this.#socket, this.#inStep] = [null, false];
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = socket.onerror = null;
    socket.close();
  }

  #catchUp() {
    this.#inStep = true;
    for (const data of this.#unacknowledged) this.#socket?.send(data);
  }

  #hear(/** @type {string | ArrayBuffer} */ data) {
    this.#socketQuiet = 0;
    if (!this.#leaving) this.#quiet = 0;
    const news = typeof data === "string" ? JSON.parse(data) : new Uint8Array(data);
    if (news.type === "ack") return this.#hearAck(news);
    if (news[0] !== STATE && news[0] !== DEFLATED_STATE) this.#received += 1;
    if (news.type === "accept") {
      this.#session = news.session;
      this.#patience += news.resume;
    }
    this.#tell(news);
  }

  #hearAck(/** @type {any} */ { received, rtt }) {
    this.rtt = rtt;
    while (this.#unacknowledged.length > Math.max(0, this.#sent - received)) {
      this.#backlog -= this.#unacknowledged.shift()?.length ?? 0;
    }
    if (!this.#inStep) this.#catchUp();
    this.#socket?.send(JSON.stringify({ type: "ack", received: this.#received }));
  }

  #doChores() {
    this.#quiet += CHORE;
    this.#socketQuiet += CHORE;
    if (this.#quiet > this.#patience) return this.#fail(`${this.url.host} went silent`);
    if (this.#session && this.#socketQuiet >= (this.#socket ? STALLED : RETRY)) {
      this.#disconnect();
      this.#connect();
    }
    this.onChore();
  }
}

/** A level's zip archive. */
export class Level {
  /** @type {Map<string, {deflated: boolean, size: number, packed: Uint8Array}>} */
  #members = new Map();

  /** @param {string} name @param {string} sha256 @param {Uint8Array} bytes */
  constructor(name, sha256, bytes) {
    this.name = name;
    this.sha256 = sha256;
    /** The whole archive. */
    this.bytes = bytes;
    const view = new DataView(bytes.buffer);
    const u16 = (/** @type {number} */ at) => view.getUint16(at, true);
    const u32 = (/** @type {number} */ at) => view.getUint32(at, true);
    // The zip's last record says where its index is. Each entry points to its data.
    let end = bytes.length - 22;
    while (u32(end) !== 0x06054b50) end -= 1;
    for (let at = u32(end + 16); u32(at) === 0x02014b50; ) {
      const path = utf8.decode(bytes.subarray(at + 46, at + 46 + u16(at + 28)));
      const header = u32(at + 42);
      const start = header + 30 + u16(header + 26) + u16(header + 28);
      const packed = bytes.subarray(start, start + u32(at + 20));
      const member = { deflated: u16(at + 10) === 8, size: u32(at + 24), packed };
      if (!/[/\\]$|^__MACOSX/.test(path)) this.#members.set(path.replaceAll("\\", "/"), member);
      at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32);
    }
  }

  /** The names of the files in it. */
  get members() {
    return [...this.#members.keys()];
  }

  /** Return a file's bytes. Case does not matter, nor a folder around everything. */
  async read(/** @type {string} */ name) {
    const paths = this.members.map((path) => path.toLowerCase());
    let at = paths.indexOf(name.toLowerCase());
    if (at < 0) at = paths.map((path) => path.replace(/^[^/]*\//, "")).indexOf(name.toLowerCase());
    const member = this.#members.get(this.members[at]);
    if (!member) throw new Error(`level ${this.name} has no ${name}`);
    const { deflated, size, packed } = member;
    return deflated ? inflate(packed, "deflate-raw", Math.min(size, MAX_LEVEL)) : packed;
  }

  /** Return a file's text. */
  async text(/** @type {string} */ name) {
    return utf8.decode(await this.read(name));
  }
}

/** Fetch, and try again for a while if the network is down or the server is busy. */
async function fetchLevel(/** @type {URL} */ url) {
  for (let wait = 0.5; wait < 30; wait *= 2) {
    const response = await fetch(url).catch(() => null);
    if (response && response.status < 429) return response;
    await new Promise((resolve) => setTimeout(resolve, wait * 1000));
  }
  return Response.error();
}

/** @param {Uint8Array} bytes @param {CompressionFormat} format @param {number} limit */
function inflate(bytes, format, limit) {
  const packed = new Blob([bytes.slice()]).stream();
  return readAll(packed.pipeThrough(new DecompressionStream(format)), limit);
}

/** @param {ReadableStream<Uint8Array<ArrayBuffer>>} stream @param {number} limit */
async function readAll(stream, limit) {
  const [reader, chunks] = [stream.getReader(), /** @type {BlobPart[]} */ ([])];
  for (let size = 0, next; !(next = await reader.read()).done; chunks.push(next.value)) {
    if ((size += next.value.length) <= limit) continue;
    await reader.cancel();
    throw new Error(`the server sent more than ${limit} bytes`);
  }
  return new Uint8Array(await new Blob(chunks).arrayBuffer());
}
