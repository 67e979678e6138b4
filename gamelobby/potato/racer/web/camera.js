// Which part of the track is seen: all of it if the cars stay big enough, or else the car's part.

/** @import { Car, Point, Track } from "./wire.js" */

// Pixels for each of the track's units.
const LEAST_SCALE = 1;
const MOST_SCALE = 2;
// The pixels that the standings and the gauges take from a picture of the whole track.
const COVERED = { width: 300, height: 50 };
// The camera looks to where the car will be in this many seconds, and takes about as long to turn.
const LOOK_AHEAD = 0.4;
// The car is never further from the middle than this part of the picture.
const MOST_OFF_CENTRE = 0.42;

/** @param {number} value @param {number} middle @param {number} reach */
const near = (value, middle, reach) => Math.max(middle - reach, Math.min(value, middle + reach));

/** Return the middle and the size of a track, with its verge. */
export function boundsOf(/** @type {Track} */ track) {
  const xs = track.points.map((point) => point.x);
  const ys = track.points.map((point) => point.y);
  const verge = track.width + 60;
  return {
    x: (Math.min(...xs) + Math.max(...xs)) / 2,
    y: (Math.min(...ys) + Math.max(...ys)) / 2,
    width: Math.max(...xs) - Math.min(...xs) + verge,
    height: Math.max(...ys) - Math.min(...ys) + verge,
  };
}

export class Camera {
  /** The point of the track that is in the middle of the picture. */
  x = 0;
  y = 0;
  scale = 1;
  /** The picture's size in pixels. */
  width = 0;
  height = 0;
  seesAll = true;

  #bounds;
  #lead = { x: 0, y: 0 };

  constructor(/** @type {Track} */ track) {
    this.#bounds = boundsOf(track);
  }

  /** @param {Car} car @param {number} seconds The time since the last frame. */
  follow(car, seconds) {
    const bounds = this.#bounds;
    this.width = innerWidth;
    this.height = innerHeight;
    const fit = Math.min(
      (this.width - COVERED.width) / bounds.width,
      (this.height - COVERED.height) / bounds.height,
    );
    this.seesAll = fit >= LEAST_SCALE;
    this.scale = Math.max(LEAST_SCALE, Math.min(fit, MOST_SCALE));
    const ease = 1 - Math.exp(-seconds / LOOK_AHEAD);
    for (const axis of /** @type {const} */ (["x", "y"])) {
      const seen = (axis === "x" ? this.width : this.height) / this.scale;
      const ahead = car.facing[axis] * car.speed * LOOK_AHEAD;
      this.#lead[axis] += (ahead - this.#lead[axis]) * ease;
      const wanted = this.seesAll ? bounds[axis] : car[axis] + this.#lead[axis];
      this[axis] = near(wanted, car[axis], seen * MOST_OFF_CENTRE);
    }
  }

  /** Return where in the picture a point of the track is. */
  project(/** @type {Point} */ point) {
    return {
      x: (point.x - this.x) * this.scale + this.width / 2,
      y: (point.y - this.y) * this.scale + this.height / 2,
    };
  }
}
