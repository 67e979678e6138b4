import json

from gamelobby.testing import Network


def test_catching_someone_makes_them_it():
    with Network(seed=1, loss=0.2) as net:
        server = net.serve("--potato-world", "tag:Tag", "--levels", "levels")
        alice = net.join(server, "alice")
        net.run(alice.until_playing())
        bob = net.join(server, "bob")
        net.run(bob.until_playing())

        alice.control(b">")
        net.advance(5)

        assert json.loads(bob.state.rstrip(b"\0")) == {"you": 20, "it": bob.id}
