// The moderators' page. It changes only when it is asked to, so that no row moves from
// under a finger. Strangers' text is only ever set as text.

/**
 * @typedef {{name: string, game: string, host: string, port: number}} Game
 * @typedef {{outcome: string, advice: string, name: ?string, time: number}} Finding
 * @typedef {object} View
 * @property {string} moderator
 * @property {number} listings
 * @property {(Game & {status: string, players: number, private: boolean,
 *   verified: boolean, hidden_by: boolean})[]} games
 * @property {(Game & {last_seen: number, most_players: number, hidden: boolean})[]} recent
 * @property {{id: number, nick: string, address: string}[]} players
 * @property {{address: string, findings: Finding[]}[]} refusals
 * @property {{range: string, reason: string, until: ?number, by: string}[]} bans
 * @property {{rule: string, by: string}[]} hidden_names
 *
 * @typedef {{lines: unknown[], buttons: Record<string, (() => void) | null>}} Row
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (element(id));
const dialog = /** @type {HTMLDialogElement} */ (element("dialog"));

/**
 * Run a command. If it is refused, throw an Error that says why.
 * @param {string} command
 * @param {string[]} words
 * @param {Record<string, string>} options
 */
async function send(command, words = [], options = {}) {
  const response = await fetch("moderate", {
    method: "POST",
    headers: { Authorization: `Bearer ${location.hash.slice(1)}` },
    body: JSON.stringify({ command, arguments: words, options }),
  }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  const reply = await response.json().catch(() => ({}));
  if (response.status === 403) element("view").hidden = true;
  if (!response.ok) throw new Error(reply.error ?? `the server answered ${response.status}`);
  return reply;
}

/**
 * @param {string} id
 * @param {unknown} what An answer, or an Error.
 */
function say(id, what) {
  element(id).textContent = what instanceof Error ? what.message : String(what);
  element(id).classList.toggle("failed", what instanceof Error);
}

/**
 * Run a command, and show its answer and the lists as they then are.
 * @param {Parameters<typeof send>} request
 */
async function act(...request) {
  const outcome = await send(...request).then((reply) => reply.answer, (error) => error);
  await refresh();
  say("outcome", outcome);
}

// Asking before an act

/** @typedef {"hide" | "ban" | "kick"} Act */

/** @type {Act} */
let command = "hide";
let previewTimer = 0;

/**
 * @param {Act} wanted
 * @param {string} target A name, an address or a player's id.
 * @param {string} nick
 */
function ask(wanted, target, nick = "") {
  command = wanted;
  const [question, label, button] = {
    hide: ["Hide a name", "The whole name, where * stands for anything", "Hide"],
    ban: ["Ban an address", "Address", "Ban"],
    kick: [`Kick ${nick}`, "", "Kick"],
  }[command];
  say("question", question);
  say("target-label", label);
  say("confirm", button);
  field("target").value = target;
  field("reason").value = "";
  element("target-field").hidden = command === "kick";
  element("reason-field").hidden = command === "hide";
  element("duration-field").hidden = command !== "ban";
  preview(0);
  dialog.showModal();
}

/**
 * Show what the act would remove. It cannot be confirmed before that is shown.
 * @param {number} delay Milliseconds to wait for more typing.
 */
function preview(delay) {
  const target = field("target").value;
  clearTimeout(previewTimer);
  field("confirm").disabled = command !== "kick";
  say("preview", command === "kick" ? "They can join again, unless you ban them." : "");
  if (command === "kick" || !target.trim()) return;
  const timer = (previewTimer = setTimeout(async () => {
    const reply = await send("preview", [command, target]).catch((error) => error);
    if (timer !== previewTimer || target !== field("target").value) return;
    say("preview", reply.answer ?? reply);
    field("confirm").disabled = reply instanceof Error;
  }, delay));
}

/** @param {Event} event */
function confirm(event) {
  event.preventDefault();
  dialog.close();
  const [reason, duration] = [field("reason").value, field("duration").value];
  /** @type {Record<string, Record<string, string>>} */
  const options = { hide: {}, ban: { reason, duration }, kick: { reason } };
  act(command, [field("target").value], options[command]);
}

// The lists

/** @param {number} seconds */
const when = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {unknown[]} facts */
const joined = (...facts) => facts.filter(Boolean).join(" · ");

/**
 * @param {Game} game
 * @param {string} facts
 * @param {string} notes
 * @returns {Row}
 */
function gameRow({ name, game, host }, facts, notes) {
  return {
    lines: [name || "Unnamed game", joined(game, facts), joined(host || "this server", notes)],
    buttons: {
      Hide: name ? () => ask("hide", name) : null,
      Ban: host ? () => ask("ban", host) : null,
    },
  };
}

/**
 * @param {View} view
 * @returns {Record<string, Row[]>} The rows of each section.
 */
function rowsOf(view) {
  return {
    games: view.games.map((game) =>
      gameRow(
        game,
        joined(`${game.players} playing`, game.status),
        joined(
          game.hidden_by && "hidden",
          game.private && "private",
          !game.verified && "unverified",
        ),
      ),
    ),
    players: view.players.map(({ id, nick, address }) => ({
      lines: [nick, address],
      buttons: { Kick: () => ask("kick", String(id), nick), Ban: () => ask("ban", address) },
    })),
    recent: view.recent.map((game) =>
      gameRow(
        game,
        joined(`most players: ${game.most_players}`, when(game.last_seen)),
        game.hidden ? "hidden" : "",
      ),
    ),
    refusals: view.refusals.flatMap(({ address, findings }) =>
      findings.map(({ name, time, outcome, advice }) => ({
        lines: [name || address, joined(name && address, when(time)), `${outcome}. ${advice}`],
        buttons: {},
      })),
    ),
    rules: [
      ...view.hidden_names.map(({ rule, by }) => ({
        lines: [rule, `hidden by ${by}`],
        buttons: { Undo: () => act("unhide", [rule]) },
      })),
      ...view.bans.map(({ range, reason, until, by }) => ({
        lines: [range, joined(`banned by ${by}`, until && `until ${when(until)}`), reason],
        buttons: { Undo: () => act("unban", [range]) },
      })),
    ],
  };
}

/** @param {Row} row */
function draw({ lines, buttons }) {
  const item = document.createElement("li");
  const text = item.appendChild(document.createElement("div"));
  for (const line of lines) {
    text.appendChild(document.createElement("bdi")).textContent = String(line);
  }
  for (const [label, onclick] of Object.entries(buttons)) {
    const how = { textContent: label, ariaLabel: `${label} ${lines[0]}`, onclick };
    if (onclick) item.append(Object.assign(document.createElement("button"), how));
  }
  return item;
}

/** @type {View} */
let view;

function drawAll() {
  const wanted = field("find").value.trim().toLowerCase();
  for (const [id, all] of Object.entries(rowsOf(view))) {
    const rows = all.filter((row) => row.lines.join(" ").toLowerCase().includes(wanted));
    const total = id === "games" ? view.listings : all.length;
    const count = rows.length < total ? `${rows.length} of ${total}` : String(total);
    element(id).querySelector("summary span")?.replaceChildren(count);
    element(id).querySelector("ul")?.replaceChildren(...rows.map(draw));
    if (wanted) element(id).toggleAttribute("open", rows.length > 0);
  }
}

async function refresh() {
  try {
    if (!location.hash) throw new Error("open the whole link that the operator sent you");
    view = await send("view");
    say("moderator", view.moderator);
    say("outcome", "");
    drawAll();
    element("view").hidden = false;
  } catch (error) {
    say("outcome", error);
  }
}

// The last answer covers the foot of the screen, so any tap puts it away.
document.body.onclick = () => element("view").hidden || say("outcome", "");
element("find").oninput = drawAll;
element("refresh").onclick = refresh;
element("hide").onclick = () => ask("hide", "");
element("ban").onclick = () => ask("ban", "");
element("target").oninput = () => preview(300);
element("cancel").onclick = () => dialog.close();
element("form").onsubmit = confirm;
window.onhashchange = refresh;
refresh();
