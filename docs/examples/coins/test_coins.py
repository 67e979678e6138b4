from coins import Coins

from gamelobby.testing import Network


def test_everyone_sees_who_got_the_coin():
    with Network(seed=1, loss=0.2) as net:
        server = net.serve(world=Coins())
        ada = net.join(server, "Ada")
        net.run(ada.until_playing())
        bob = net.join(server, "Bob")

        ada.control(["ArrowRight"])
        net.advance(3)

        coins = {each["nick"]: each["coins"] for each in bob.state["runners"]}
        assert coins["Ada"] >= 1
