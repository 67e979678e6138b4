// Sixty things that all move, in Colyseus rooms of 8. world.py's Swarm is the same.
//
//     node swarm.mjs PORT STATES_EACH_SECOND

import { Room, Server } from "@colyseus/core";
import { schema, t } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";

const [port, rate] = process.argv.slice(2).map(Number);
const below = (limit) => Math.floor(Math.random() * limit);

const Thing = schema({ id: t.uint8(), x: t.uint16(), y: t.uint16(), hp: t.uint8() }, "Thing");
const State = schema({ things: t.array(Thing) }, "State");

class Swarm extends Room {
  maxClients = 8;
  state = new State();

  onCreate() {
    const speeds = [];
    for (let id = 0; id < 60; id++) {
      this.state.things.push(new Thing({ id, x: below(8000), y: below(8000), hp: 100 }));
      speeds.push([1 + below(39), 1 + below(39)]);
    }
    this.patchRate = 1000 / rate;
    this.onMessageBytes(0, (client, bytes) => (client.userData = JSON.parse(bytes)));
    this.setFixedTimestep(() => {
      this.state.things.forEach((thing, at) => {
        thing.x = (thing.x + speeds[at][0]) % 8000;
        thing.y = (thing.y + speeds[at][1]) % 8000;
      });
    }, rate);
  }
}

// It sends no pings, which could not be answered while the other server has its turn.
const server = new Server({ transport: new WebSocketTransport({ pingInterval: 0 }), greet: false });
server.define("game", Swarm);
await server.listen(port, "127.0.0.1");
console.log("ready");
