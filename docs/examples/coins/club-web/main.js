import { play } from "./field.js";
import { join, NEW_PRIVATE_ROOM } from "./gamelobby.js";

const { door, chat } = document.forms;
const status = document.querySelector("output");
const log = document.querySelector("pre");
const invitedTo = () => new URLSearchParams(location.hash.slice(1)).get("room");

function onMessage(line) {
  log.textContent = `${line}\n${log.textContent}`.slice(0, 2000);
}

async function enter(how) {
  door.hidden = true;
  try {
    const player = await join("../potato", { ...how, onMessage });
    sessionStorage.ticket = player.ticket;
    status.textContent = `Invite friends to ${new URL(`#room=${player.room}`, location)}`;
    chat.hidden = false;
    chat.ready.onclick = () => player.send({ ready: true });
    chat.onsubmit = (event) => {
      event.preventDefault();
      player.send({ say: chat.line.value.slice(0, 200) });
      chat.reset();
    };
    play(player);
    await player.untilOver();
  } catch (error) {
    status.textContent = error.message;
    delete sessionStorage.ticket;
    door.hidden = false;
    chat.hidden = true;
  }
}

door.onsubmit = (event) => {
  event.preventDefault();
  enter({
    nick: door.nick.value,
    room: door.private.checked ? NEW_PRIVATE_ROOM : invitedTo(),
    options: { password: door.password.value, mode: door.mode.value },
  });
};
if (sessionStorage.ticket) enter({ ticket: sessionStorage.ticket });
