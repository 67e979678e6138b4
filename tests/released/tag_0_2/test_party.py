import pytest

from gamelobby import potato
from gamelobby.errors import Disconnected
from gamelobby.testing import Network

SERVER = ["--potato-world", "party:Party", "--levels", "levels", "--potato-rooms", "4"]


def test_friends_play_a_round_in_a_private_room():
    with Network(seed=1, loss=0.2) as net:
        server = net.serve(*SERVER, "--world-seconds", "3")
        heard = []
        ada = net.join(server, "Ada", room=potato.NEW_PRIVATE_ROOM)
        bob = net.join(server, "Bob", room=ada.room, on_message=heard.append)
        assert net.join(server, "Eve").room != ada.room

        ada.send(b"hello")
        ada.send(b"/ready")
        net.advance(10)
        assert heard[-2:] == [b"<Ada> hello", b"* Ada is ready"]

        bob.send(b"/ready")
        net.advance(10)
        assert heard[-2] == b"* Go!" and heard[-1].endswith(b" wins")


def test_the_password():
    with Network() as net:
        server = net.serve(*SERVER, "--world-password", "swordfish")
        with pytest.raises(Disconnected, match="wrong password"):
            net.join(server, "Eve", options={"password": "trout"})
        assert net.join(server, "Ada", options={"password": "swordfish"}).room
