from club import Club

from gamelobby.testing import Network


def test_a_round_is_banked_though_a_player_is_away(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Network(seed=1, loss=0.2) as net:
        server, heard = net.serve(world=Club()), []
        how = {"options": {"password": "swordfish"}, "resume": 60}
        ada = net.join(server, "Ada", on_message=heard.append, **how)
        bob = net.join(server, "Bob", **how)
        net.run(bob.until_playing())

        net.outage(bob, 60)
        ada.send({"ready": True})
        ada.control(["ArrowRight"])
        net.until(lambda: "* Ada banks 1" in heard, timeout=30)

        net.run(ada.quit())
        net.join(server, "ada", on_message=heard.append, **how)
        net.until(lambda: "* Ada is here (score: 1)" in heard)
