"""Run for the coin. The first to collect five wins."""

import math
import random

WIDTH, HEIGHT, SPEED, REACH = 640, 400, 220, 24


class Coins:
    name, game = "coins", "Coins"
    encoding = "json"
    web = "web"
    defaults = {"rooms": 8, "max_players": 6, "send_rate": 20}

    def start(self, loaded):
        return Hunt(goal=5)


class Hunt:
    def __init__(self, goal):
        self.finished = False
        self.goal = goal
        self.coin = (500, 200)
        self.runners, self.keys = {}, {}

    def join(self, player, nick):
        y = 200 + 40 * len(self.runners)
        self.runners[player] = {"id": player, "nick": nick, "x": 60, "y": y, "coins": 0}
        self.keys[player] = []

    def leave(self, player):
        del self.runners[player], self.keys[player]

    def control(self, player, data):
        if isinstance(data, list):
            self.keys[player] = data

    def step(self, seconds):
        for player, runner in self.runners.items():
            keys = self.keys[player]
            right = ("ArrowRight" in keys) - ("ArrowLeft" in keys)
            down = ("ArrowDown" in keys) - ("ArrowUp" in keys)
            runner["x"] = min(max(runner["x"] + right * SPEED * seconds, 0), WIDTH)
            runner["y"] = min(max(runner["y"] + down * SPEED * seconds, 0), HEIGHT)
            if math.dist((runner["x"], runner["y"]), self.coin) < REACH:
                runner["coins"] += 1
                self.coin = (random.randrange(WIDTH), random.randrange(HEIGHT))
                self.finished |= runner["coins"] == self.goal

    def view(self, player):
        return {"runners": list(self.runners.values()), "coin": self.coin}
