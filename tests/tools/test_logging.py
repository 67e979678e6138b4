from twisted.internet.task import Clock
from twisted.logger import Logger

from gamelobby.tools import BoundedLog, Subscribers


def test_a_noisy_owner_is_cut_short_and_counted_and_others_are_not(log):
    clock = Clock()
    bounded = BoundedLog(clock, Logger(), lines=3, lines_each=2)
    for owner in "aaaabc":
        bounded.info(owner, "from {who}", who=owner)
    clock.advance(60)
    bounded.info("a", "again")
    assert log.lines == [
        "from a",
        "from a",
        "from b",
        "Left 3 lines out of the log",
        "again",
    ]


def test_text_stays_on_its_line(log):
    BoundedLog(Clock(), Logger()).info("", "{name} came", name="{x}\n\x1b[2J")
    assert log.lines == ["{x}\ufffd\ufffd[2J came"]


def test_a_failing_subscriber_is_logged_once_and_spares_the_rest(log):
    subscribers, heard = Subscribers(), []
    subscribers.add(lambda news: 1 / 0)
    unsubscribe = subscribers.add(heard.append)
    subscribers.add(heard.append)
    subscribers.tell(1)
    unsubscribe()
    subscribers.tell(2)
    assert heard == [1, 1, 2] and len(log.take_errors()) == 1
