import httpx
import pytest
from sqlalchemy import event
from sqlmodel import Session, select

from mergebot.store import sessions
from mergebot.store.tables import SessionRow
from tests.web.visitor import SHOP, Page, Visitor


def test_a_session_works_on_any_process_until_it_is_ended(world):
    here, there = Visitor(world), Visitor(world)
    assert here.open(SHOP).status == 401
    back = here.go_to_github("acme-admin", f"{SHOP}/charts?days=7")
    there.http.cookies = here.http.cookies

    assert there.http.get(back).headers["location"] == f"{SHOP}/charts?days=7"
    here.http.cookies = there.http.cookies
    [sign_out] = here.open("/").forms
    assert (here.send(sign_out, csrf="é").status_code, there.open(SHOP).status) == (403, 200)

    here.send(sign_out)

    assert there.open(SHOP).status == 401


def test_neither_cookie_nor_database_holds_the_token_and_the_session_expires(world):
    visitor = Visitor(world, "https://localhost")
    cookie = visitor.http.get(visitor.go_to_github("acme-admin")).headers.get_list("set-cookie")[0]
    secret = visitor.http.cookies["__Host-mergebot-session"]
    token = sessions.find(world.bot.database, secret, world.now).token
    with Session(world.bot.database) as session:
        stored = repr(session.exec(select(SessionRow)).one())

    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(cookie.split("; "))
    assert (token in cookie + stored, secret in stored) == (False, False)
    headers = visitor.http.get(SHOP).headers
    assert (headers["cache-control"], headers["x-frame-options"]) == ("no-store", "DENY")
    assert "unsafe" not in headers["content-security-policy"]

    world.now += 8 * 3600

    assert sessions.find(world.bot.database, secret, world.now) is None
    assert visitor.open(SHOP).status == 401


def test_only_the_browser_that_began_can_finish_and_only_once(world):
    first, second = Visitor(world), Visitor(world)
    back, own = first.go_to_github("acme-admin"), second.go_to_github("acme-admin")
    stolen_code = httpx.URL(own).copy_set_param("code", httpx.URL(first.go_to_github("acme-admin")).params["code"])

    assert "did not start here" in second.open(back).text
    assert "bad_verification_code" in second.open(str(stolen_code)).text
    assert [second.open(own).status for _ in range(2)] == [303, 400]


def test_it_leads_back_only_to_its_own_pages(world):
    visitor = Visitor(world)
    for wanted in ("https://elsewhere.test", "//elsewhere.test", "/\\elsewhere.test", "/r/..//elsewhere.test", "/\n"):
        assert visitor.http.get(visitor.go_to_github("acme-admin", wanted)).headers["location"] == "/"


def test_lost_access_stops_actions_at_once_and_reading_soon(world):
    world.sweep()
    visitor = Visitor(world).sign_in(world.user("ada"))
    pause = visitor.open(SHOP).form("pause")

    assert visitor.send(pause, reason="Lunch", csrf="").status_code == 403
    world.user("ada", "read")
    assert visitor.send(pause, reason="Lunch").status_code == 403
    page = visitor.open(SHOP)
    assert ("Paused" in page.text, len(page.forms)) == (False, 1)

    world.user("ada", "none")
    world.now += 30
    assert visitor.open(SHOP).status == 404


def test_an_outage_shows_nothing_and_signs_nobody_out_but_a_revoked_token_does(world):
    world.sweep()
    visitor, cut_off = Visitor(world).sign_in(), Visitor(world)
    cut_off.http.cookies = visitor.http.cookies

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpx.HTTPTransport, "handle_request", lambda *_: httpx.Response(502))
        assert cut_off.open(SHOP).status == 503
    assert visitor.open(SHOP).status == 200

    world.sandbox._hub.tokens.clear()
    world.now += 30
    assert visitor.open(SHOP).status == 401


def test_with_the_database_down_the_dashboard_says_so(world):
    visitor = Visitor(world)
    visitor.http.get(visitor.go_to_github("acme-admin"))

    def refuse(*_):
        raise world.bot.database.dialect.dbapi.OperationalError("the server is shutting down")

    event.listen(world.bot.database, "do_execute", refuse)
    answer = visitor.http.get("/")
    event.remove(world.bot.database, "do_execute", refuse)

    assert (answer.status_code, "The database is not answering" in answer.text) == (503, True)
    assert "acme-admin" in answer.text
    assert visitor.open("/").status == 200


def test_another_site_cannot_have_an_order_filled_in_for_sending(world):
    world.sweep()
    visitor = Visitor(world).sign_in()
    pause = visitor.open(SHOP).form("pause") | {"reason": "Lunch"}
    world.now += 30

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpx.HTTPTransport, "handle_request", lambda *_: httpx.Response(502))
        own, forged = (Page(visitor.http.post(pause["action"], data=pause | more)) for more in ({}, {"csrf": "x"}))

    assert (own.status, own.form("pause")["key"]) == (503, pause["key"])
    assert (forged.status, [form["action"] for form in forged.forms]) == (403, ["/auth/sign-out"])


def test_only_the_api_answers_an_unknown_address_with_json(world):
    visitor = Visitor(world).sign_in()
    pages = {"/nothing": 404, "/static/nothing.css": 404, f"{SHOP}/nothing": 404, f"{SHOP}/orders": 405}

    for path, status in pages.items():
        page = visitor.open(path)
        assert (page.status, "acme-admin Sign out" in page.text) == (status, True), path
    assert visitor.http.get("/api/v1/nothing").json()["error"] == "not_found"
