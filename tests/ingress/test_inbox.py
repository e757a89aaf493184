import threading

import pytest
from sqlalchemy import event

from webhooks import Inbox


class SlowDisk:
    """Holds every commit until it is released."""

    def __init__(self, engine):
        self.commits = 0
        self.busy = threading.Event()
        self.released = threading.Event()
        event.listen(engine, "commit", self.hold)

    def hold(self, _connection):
        self.commits += 1
        self.busy.set()
        self.released.wait(10)


@pytest.fixture
def disk(engine):
    return SlowDisk(engine)


def test_deliveries_that_arrive_during_one_commit_share_the_next(engine, disk):
    inbox = Inbox(engine)
    first = inbox.store("first", "ping", b"{}")
    assert disk.busy.wait(10)

    others = [inbox.store(guid, "ping", b"{}") for guid in ["b", "a", "b", "first", "c"]]
    assert not first.done()
    disk.released.set()

    assert [is_new.result(10) for is_new in others] == [True, True, False, False, True]
    assert disk.commits == 2


def test_a_burst_larger_than_one_batch_is_stored_whole(engine, disk):
    inbox = Inbox(engine)
    burst = [inbox.store(str(number), "ping", b"{}") for number in range(1000)]
    disk.released.set()

    assert all(is_new.result(10) for is_new in burst)


def test_a_sender_that_hangs_up_does_not_lose_its_delivery(engine, disk):
    inbox = Inbox(engine)
    abandoned = inbox.store("abandoned", "ping", b"{}")
    abandoned.cancel()
    disk.released.set()

    assert abandoned.result(10) is True


def test_two_inboxes_on_one_database_agree_on_which_copy_was_new(engine):
    inboxes = [Inbox(engine), Inbox(engine)]
    copies = [[inbox.store(str(number), "ping", b"{}") for inbox in inboxes] for number in range(100)]

    assert {left.result(10) + right.result(10) for left, right in copies} == {1}
