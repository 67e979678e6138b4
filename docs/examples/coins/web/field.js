const pen = document.querySelector("canvas").getContext("2d");

/** Send the keys that are held down, and draw each frame. */
export function play(player) {
  let keys = [];
  function hold(held) {
    keys = held;
    player.control(keys);
  }
  const without = (event) => keys.filter((key) => key !== event.key);
  window.onkeydown = (event) => {
    if (event.key?.startsWith("Arrow")) hold([...without(event), event.key]);
  };
  window.onkeyup = (event) => hold(without(event));
  window.onblur = () => hold([]);

  requestAnimationFrame(function frame() {
    const view = player.smooth("x", "y");
    if (view) draw(view, player.id);
    if (!player.error) requestAnimationFrame(frame);
  });
}

function draw(view, me) {
  pen.reset();
  pen.font = "14px sans-serif";
  pen.textAlign = "center";
  disc(...view.coin, 10, "gold");
  for (const { id, nick, x, y, coins } of view.runners) {
    disc(x, y, 14, id === me ? "white" : "coral");
    pen.fillText(`${nick}: ${coins}`, x, y - 18);
  }
}

function disc(x, y, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}
