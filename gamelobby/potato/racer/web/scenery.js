// Drawing all that stands still: the grass, the road and the trees.

/** @import { Point, Track } from "./wire.js" */
/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{left: number, top: number, right: number, bottom: number}} Area */

const STRIPE = 70;
// Each square of this size may have one tree.
const PLOT = 58;
const LEAVES = ["#25663a", "#2c7340", "#1f5c38"];

/**
 * Draw one area of a track, in the track's units.
 *
 * @param {Pen} pen @param {Track} track @param {Area} area
 */
export function drawScenery(pen, track, area) {
  const road = centreLine(track);
  drawGrass(pen, area);
  pen.lineJoin = "round";
  stroke(pen, road, track.width + 52, "rgb(0 0 0 / 5%)");
  stroke(pen, road, track.width + 34, "#d9c58f");
  stroke(pen, road, track.width + 14, "#f4f1ea");
  stroke(pen, road, track.width + 14, "#d8433b", [16, 16]);
  stroke(pen, road, track.width + 2, "#f4f1ea");
  stroke(pen, road, track.width - 2, "#3b404b");
  stroke(pen, road, track.width * 0.62, "#383c47");
  stroke(pen, road, 2, "rgb(255 255 255 / 30%)", [16, 20]);
  drawStart(pen, track);
  // From here on, the pen's line is the strip in which no tree grows.
  pen.lineWidth = track.width + 100;
  drawTrees(pen, road, area);
}

export function centreLine(/** @type {Track} */ track) {
  const path = new Path2D();
  for (const { x, y } of track.points) path.lineTo(x, y);
  path.closePath();
  return path;
}

/** @param {Pen} pen @param {Path2D} path @param {number} width @param {string} colour */
export function stroke(pen, path, width, colour, dashes = /** @type {number[]} */ ([])) {
  pen.lineWidth = width;
  pen.strokeStyle = colour;
  pen.setLineDash(dashes);
  pen.stroke(path);
  pen.setLineDash([]);
}

/** @param {Pen} pen @param {Point} centre @param {number} radius @param {string} colour */
export function disc(pen, centre, radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(centre.x, centre.y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function drawGrass(/** @type {Pen} */ pen, /** @type {Area} */ area) {
  for (const stripe of squaresOver(area.left, area.right, STRIPE)) {
    pen.fillStyle = stripe % 2 ? "#47994f" : "#4da055";
    pen.fillRect(stripe * STRIPE, area.top, STRIPE + 1, area.bottom - area.top);
  }
}

function drawStart(/** @type {Pen} */ pen, /** @type {Track} */ track) {
  const start = track.points[0];
  const before = track.points[track.points.length - 1];
  const squares = Math.round(track.width / 8);
  const size = track.width / squares;
  pen.save();
  pen.translate(start.x, start.y);
  pen.rotate(Math.atan2(start.y - before.y, start.x - before.x));
  for (let across = 0; across < squares; across++) {
    for (const along of [0, 1, 2]) {
      pen.fillStyle = (across + along) % 2 ? "#f4f1ea" : "#191c23";
      pen.fillRect(along * size - 4, across * size - track.width / 2, size, size);
    }
  }
  pen.restore();
}

function drawTrees(/** @type {Pen} */ pen, /** @type {Path2D} */ road, /** @type {Area} */ area) {
  const transform = pen.getTransform();
  for (const row of squaresOver(area.top - PLOT, area.bottom + PLOT, PLOT)) {
    for (const column of squaresOver(area.left - PLOT, area.right + PLOT, PLOT)) {
      const chance = (/** @type {number} */ n) => noise(column, row, n);
      // Trees stand in groves, each of some plots.
      if (chance(0) > noise(column >> 2, row >> 2, 4) - 0.05) continue;
      const x = (column + chance(1)) * PLOT;
      const y = (row + chance(2)) * PLOT;
      const pixel = transform.transformPoint({ x, y });
      if (pen.isPointInStroke(road, pixel.x, pixel.y)) continue;
      const radius = 13 + chance(3) * 11;
      disc(pen, { x: x + 5, y: y + 6 }, radius, "rgb(0 0 0 / 18%)");
      disc(pen, { x, y }, radius, LEAVES[Math.floor(chance(5) * LEAVES.length)]);
      disc(pen, { x: x - radius / 4, y: y - radius / 4 }, radius * 0.6, "rgb(190 255 150 / 13%)");
    }
  }
}

/**
 * Yield the numbers of a grid's squares that cover a stretch.
 *
 * @param {number} start @param {number} end @param {number} size
 */
function* squaresOver(start, end, size) {
  for (let square = Math.floor(start / size); square * size < end; square++) yield square;
}

/** Return a number from 0 to 1 that looks random, and is the same for every player. */
function noise(/** @type {number} */ a, /** @type {number} */ b, /** @type {number} */ c) {
  return Math.abs(Math.sin(a * 91.7 + b * 263.3 + c * 47.9 + 1) * 9973) % 1;
}
