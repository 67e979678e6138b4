"""A world that costs next to nothing, yet shows each player a state of their own."""


class Trivial:
    name = game = "trivial"
    finished = False

    def __init__(self):
        self._inputs = {}

    def start(self, loaded):
        return Trivial()

    def join(self, player, nick):
        self._inputs[player] = b""

    def leave(self, player):
        del self._inputs[player]

    def control(self, player, data, count):
        self._inputs[player] = data

    def step(self, seconds):
        pass

    def view(self, player):
        return self._inputs[player]
