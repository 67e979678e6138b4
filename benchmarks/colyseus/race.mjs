// The racer's driving, checkpoints and ranking, in Colyseus rooms of 8.
//
//     node race.mjs PORT STATES_EACH_SECOND TRACK_AS_JSON
//
// A race here never ends, which spares Colyseus a little work.

import { Room, Server } from "@colyseus/core";
import { schema, t } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";

const [port, sendRate, { width, points }] = process.argv.slice(2).map((x) => JSON.parse(x));
const STEPS_EACH_SECOND = 60;

// These numbers are as narrow as those in the racer's own state.
const Shown = schema({
  x: t.uint16(), y: t.uint16(), heading: t.uint8(), speed: t.uint8(),
  laps: t.uint8(), checkpoint: t.uint8(), place: t.uint8(), score: t.uint16(),
}, "Shown");
const State = schema({ number: t.uint16(), cars: t.map(Shown) }, "State");

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const next = (car) => (car.passed + 1) % points.length;

function onRoad(car) {
  for (let n = 0; n < points.length; n++) {
    const index = next(car) - n;
    const start = points.at(index - 1), end = points.at(index);
    const dx = end[0] - start[0], dy = end[1] - start[1];
    const x = car.x - start[0], y = car.y - start[1];
    const along = clamp((x * dx + y * dy) / (dx * dx + dy * dy), 0, 1);
    if ((x - along * dx) ** 2 + (y - along * dy) ** 2 <= (width / 2) ** 2) return true;
  }
  return false;
}

function drive(car, seconds) {
  const slowing = 1 + (onRoad(car) ? 1 : 3.5) * seconds;
  car.speed = Math.max((car.speed + car.throttle * 320 * seconds) / slowing, -80);
  car.heading += car.steering * clamp(car.speed / 80, -1, 1) * 3.6 * seconds;
  car.x = clamp(car.x + Math.cos(car.heading) * car.speed * seconds, 0, 8000);
  car.y = clamp(car.y + Math.sin(car.heading) * car.speed * seconds, 0, 8000);
  const target = points[next(car)];
  car.toGo = Math.sqrt((target[0] - car.x) ** 2 + (target[1] - car.y) ** 2);
  if (car.toGo <= 0.75 * width) car.passed++;
}

function show(car, index) {
  const shown = car.shown;
  shown.x = Math.round(car.x * 8);
  shown.y = Math.round(car.y * 8);
  shown.heading = Math.round((car.heading / (2 * Math.PI)) * 256) & 0xff;
  shown.speed = Math.round(car.speed / 2) + 50;
  shown.laps = Math.floor(car.passed / points.length);
  shown.checkpoint = next(car);
  shown.place = index + 1;
  shown.score = car.passed + 10 * shown.laps;
}

class Race extends Room {
  maxClients = 8;
  state = new State();
  cars = [];

  onCreate() {
    this.patchRate = 1000 / sendRate;
    this.onMessageBytes(0, (client, bytes) => {
      client.userData.throttle = bytes.readInt8(2) / 127;
      client.userData.steering = bytes.readInt8(3) / 127;
    });
    this.setFixedTimestep(({ dt, tick }) => {
      for (const car of this.cars) drive(car, dt);
      this.state.number = tick & 0xffff;
    }, STEPS_EACH_SECOND);
  }

  // As in the racer, the cars are ranked and shown only when a state is to be sent.
  onBeforePatch() {
    this.cars.sort((a, b) => b.passed - a.passed || a.toGo - b.toGo).forEach(show);
  }

  onJoin(client) {
    const [x, y] = points[0];
    client.userData = {
      x: x - 20 - 13 * this.cars.length, y, heading: 0, speed: 0, passed: 0, toGo: 0,
      throttle: 0, steering: 0, shown: new Shown(),
    };
    this.cars.push(client.userData);
    this.state.cars.set(client.sessionId, client.userData.shown);
  }
}

// It sends no pings, which could not be answered while the other server has its turn.
const server = new Server({ transport: new WebSocketTransport({ pingInterval: 0 }), greet: false });
server.define("game", Race);
await server.listen(port, "127.0.0.1");
console.log("ready");
