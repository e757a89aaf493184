from sqlmodel import Session, select

from mergebot.store.tables import OrderRow
from tests.web.visitor import SHOP, Visitor


def test_a_writer_pauses_and_resumes_and_a_form_sent_twice_is_one_order(world):
    [pull] = world.queue("Wait for it")
    ada = Visitor(world).sign_in(world.user("ada"))
    pause = ada.open(SHOP).form("pause")

    assert [ada.send(pause, reason=reason).status_code for reason in ("", "x" * 20_000)] == [422, 413]
    assert [ada.send(pause, reason="Deploying").status_code for _ in range(2)] == [303, 303]
    with Session(world.bot.database) as session:
        assert [(order.actor, order.source) for order in session.exec(select(OrderRow))] == [("ada", "dashboard")]
    assert "Paused by ada. Deploying" in ada.open(SHOP).text

    ada.send(ada.open(SHOP).form("resume"))

    assert "Paused by" not in ada.open(SHOP).text
    world.ci.succeed([pull])
    assert world.landed_on() == [pull]


def test_retry_is_offered_only_while_the_budget_has_one(world):
    world.configure("budget: {author: 1}\njobs: [unit]")
    [change] = world.queue("Broken")
    world.ci.fail([change])
    ada, page = Visitor(world).sign_in(world.user("ada")), f"{SHOP}/pull/1"

    spent = ada.open(page).text
    assert "retries are spent. It can be retried in" in spent
    assert "Retry" not in spent

    world.wait(hours=1)
    ada.send(ada.open(page).form("retry"))
    assert change.status == "Queued"


def test_a_writer_raises_dequeues_and_retries_a_change(world):
    first, second = world.queue("First", "Second")
    ada, page = Visitor(world).sign_in(world.user("ada")), f"{SHOP}/pull/2"

    ada.send(ada.open(page).form("priority"), priority="5")
    assert "It is ahead of #1, as it has priority." in ada.open(page).text

    ada.send(ada.open(page).form("dequeue"))
    assert second.status == "Taken out of the queue"

    ada.send(ada.open(page).form("retry"))
    assert (first.status, second.status) == ("Queued", "Queued")
    assert "ada" in ada.open(page).text.partition("Transcript")[2]
