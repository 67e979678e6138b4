// One frame of the canvas: the scenery, the next checkpoint, the cars and the small map.

import { boundsOf, Camera } from "./camera.js";
import { drawArrow, drawCar, drawNames, paintOf } from "./cars.js";
import { element } from "./page.js";
import { centreLine, disc, drawScenery, stroke } from "./scenery.js";
import { Phase } from "./wire.js";

/** @import { Race } from "./race.js" */
/** @import { Pen } from "./scenery.js" */
/** @import { Car, State, Track } from "./wire.js" */

// The scenery is costly, so it is drawn this many pixels wider than the picture, and kept.
const SPARE = 256;
// The small map's place and its longer side, in pixels.
const MAP = { x: 10, y: 72, size: 104 };

const canvas = /** @type {HTMLCanvasElement} */ (element("picture"));
const pen = /** @type {Pen} */ (canvas.getContext("2d"));

/** The picture of one track. */
export class Picture {
  #camera;
  #backdrop = document.createElement("canvas");
  // The point of the track that is in the middle of the backdrop.
  #middle = { x: Infinity, y: Infinity };
  // The screen's pixels for each of the page's.
  #density = 1;

  constructor(/** @type {Track} */ track) {
    this.track = track;
    this.#camera = new Camera(track);
  }

  /** @param {Race} race @param {State} state @param {number} seconds Since the last frame. */
  draw(race, state, seconds) {
    const camera = this.#camera;
    const [mine] = state.cars;
    camera.follow(mine, seconds);
    this.#fitCanvas();
    this.#drawBackdrop();

    const labels = state.cars.map((car) => {
      const { x, y } = camera.project(car);
      return { x, y: y - 13 * camera.scale - 9, nick: race.nickOf(car.id) };
    });
    // The names come first, so that they hide no car.
    drawNames(pen, labels);

    pen.save();
    const origin = camera.project({ x: 0, y: 0 });
    pen.transform(camera.scale, 0, 0, camera.scale, origin.x, origin.y);
    const target = this.track.points[mine.checkpoint];
    const isDriving = target && state.phase !== Phase.RESULTS && mine.laps < race.laps;
    if (isDriving) {
      disc(pen, target, this.track.width * 0.36, "rgb(255 210 63 / 16%)");
      disc(pen, target, 5, "rgb(255 210 63 / 80%)");
    }
    for (const car of state.cars.toReversed()) drawCar(pen, car);
    if (isDriving) drawArrow(pen, mine, target);
    pen.restore();
    if (!camera.seesAll) this.#drawMap(state.cars);
  }

  #fitCanvas() {
    this.#density = Math.min(devicePixelRatio, 2);
    const width = Math.round(this.#camera.width * this.#density);
    const height = Math.round(this.#camera.height * this.#density);
    if (canvas.width !== width || canvas.height !== height) {
      canvas.width = width;
      canvas.height = height;
      this.#middle = { x: Infinity, y: Infinity };
    }
    pen.setTransform(this.#density, 0, 0, this.#density, 0, 0);
  }

  #drawBackdrop() {
    const camera = this.#camera;
    const hasMoved = (/** @type {"x" | "y"} */ axis) =>
      Math.abs(camera[axis] - this.#middle[axis]) * camera.scale >= SPARE;
    if (hasMoved("x") || hasMoved("y")) this.#renewBackdrop();
    const { x, y } = camera.project(this.#middle);
    const width = this.#backdrop.width / this.#density;
    const height = this.#backdrop.height / this.#density;
    pen.drawImage(this.#backdrop, x - width / 2, y - height / 2, width, height);
  }

  #renewBackdrop() {
    const { x, y, scale } = this.#camera;
    const backdrop = this.#backdrop;
    const zoom = scale * this.#density;
    backdrop.width = canvas.width + 2 * SPARE * this.#density;
    backdrop.height = canvas.height + 2 * SPARE * this.#density;
    const across = backdrop.width / zoom / 2;
    const down = backdrop.height / zoom / 2;
    const area = { left: x - across, top: y - down, right: x + across, bottom: y + down };
    const backPen = /** @type {Pen} */ (backdrop.getContext("2d"));
    backPen.setTransform(zoom, 0, 0, zoom, -area.left * zoom, -area.top * zoom);
    drawScenery(backPen, this.track, area);
    this.#middle = { x, y };
  }

  #drawMap(/** @type {Car[]} */ cars) {
    const bounds = boundsOf(this.track);
    const pixel = Math.max(bounds.width, bounds.height) / MAP.size;
    const road = centreLine(this.track);
    pen.translate(MAP.x, MAP.y);
    pen.scale(1 / pixel, 1 / pixel);
    pen.translate(bounds.width / 2 - bounds.x, bounds.height / 2 - bounds.y);
    pen.lineJoin = "round";
    stroke(pen, road, 9 * pixel, "rgb(17 22 32 / 75%)");
    stroke(pen, road, 2 * pixel, "rgb(255 255 255 / 70%)");
    for (const car of cars) disc(pen, car, 3 * pixel, paintOf(car.id));
    disc(pen, cars[0], 5.5 * pixel, "#fff");
    disc(pen, cars[0], 4 * pixel, paintOf(cars[0].id));
  }
}
