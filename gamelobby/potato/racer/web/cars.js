// Drawing the cars and their names.

/** @import { Pen } from "./scenery.js" */
/** @import { Car, Point } from "./wire.js" */

const INK = "#141a24";
const ACCENT = "#ffd23f";
// A car points along x, and is 23 of the track's units long.
const TYRES = new Path2D("M-9-7.5h5v15h-5zM4-7.5h5v15H4z");
const BODY = new Path2D("M-11-5Q-11-6.5-9-6.5H6Q12-6 12 0T6 6.5H-9Q-11 6.5-11 5z");
const STRIPE = new Path2D("M-11-1.2H12v2.4H-11z");
const GLASS = new Path2D("M0-4 4-5Q6.5 0 4 5L0 4zM-5-4-7.5-4.5v9L-5 4z");
const ARROW = new Path2D("M30-6 39 0 30 6 32.5 0z");

/** Return a player's colour. Turning by the golden angle keeps near ids far apart. */
export function paintOf(/** @type {number} */ id) {
  return `hsl(${(id * 137.5 + 230) % 360} 92% 62%)`;
}

/** Draw a car, in the track's units. */
export function drawCar(/** @type {Pen} */ pen, /** @type {Car} */ car) {
  const angle = Math.atan2(car.facing.y, car.facing.x);
  const shadow = { x: car.x + 1.5, y: car.y + 2.5 };
  fill(pen, BODY, shadow, angle, "rgb(0 0 0 / 35%)");
  fill(pen, TYRES, car, angle, "#0b0d12");
  fill(pen, BODY, car, angle, paintOf(car.id));
  fill(pen, STRIPE, car, angle, "rgb(255 255 255 / 80%)");
  fill(pen, GLASS, car, angle, INK);
}

/**
 * Draw an arrow beside a car, in the track's units.
 *
 * @param {Pen} pen @param {Car} car @param {Point} target Where it points.
 */
export function drawArrow(pen, car, target) {
  fill(pen, ARROW, car, Math.atan2(target.y - car.y, target.x - car.x), ACCENT);
}

/**
 * Draw names above their cars, in pixels. One that would cover an earlier one is left out.
 *
 * @param {Pen} pen @param {(Point & {nick: string})[]} labels The player's own comes first.
 */
export function drawNames(pen, labels) {
  const height = 17;
  /** @type {(Point & {width: number})[]} */
  const drawn = [];
  pen.font = "600 12px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (const { x, y, nick } of labels) {
    const width = Math.min(pen.measureText(nick).width, 130) + 12;
    const covers = (/** @type {Point & {width: number}} */ other) =>
      Math.abs(other.x - x) < (other.width + width) / 2 && Math.abs(other.y - y) < height;
    if (!nick || drawn.some(covers)) continue;
    const isMine = drawn.length === 0;
    drawn.push({ x, y, width });
    pen.fillStyle = isMine ? ACCENT : "rgb(17 22 32 / 70%)";
    pen.beginPath();
    pen.roundRect(x - width / 2, y - height / 2, width, height, height / 2);
    pen.fill();
    pen.fillStyle = isMine ? INK : "#fff";
    pen.fillText(nick, x, y + 0.5, width - 12);
  }
}

/**
 * @param {Pen} pen @param {Path2D} shape
 * @param {Point} at @param {number} angle @param {string} colour
 */
function fill(pen, shape, at, angle, colour) {
  pen.save();
  pen.translate(at.x, at.y);
  pen.rotate(angle);
  pen.fillStyle = colour;
  pen.fill(shape);
  pen.restore();
}
