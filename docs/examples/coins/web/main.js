import { play } from "./field.js";
import { join } from "./gamelobby.js";

const room = new URLSearchParams(location.hash.slice(1)).get("room");
try {
  const player = await join("../potato", { room, resume: 5 });
  play(player);
  await player.untilOver();
} catch (error) {
  document.querySelector("output").textContent = error.message;
}
