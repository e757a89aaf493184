"""Who learns what, on every route that the server has. A route that is added later is covered too."""

import re

import pytest
from fastapi.routing import iter_route_contexts
from starlette.routing import Mount

from tests.web.stories import crawl, eventful
from tests.web.visitor import SHOP, Visitor
from tests.world import World

HOSTILE = "zq<script>alert(1)</script>\"'><img src=x onerror=alert(1)>`{{7*7}}`</title>"
BRANCH = "zq<svg/onload=alert(1)>\"&'"
TELLING = re.compile("zq|acme/shop|acme-admin", re.IGNORECASE)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with World(tmp_path_factory.mktemp("shop")) as world:
        eventful(world, HOSTILE, BRANCH)
        yield world


def every_route(routes, prefix=""):
    for route in iter_route_contexts(routes):
        if isinstance(route.original_route, Mount):
            yield from every_route(route.original_route.routes, prefix + route.path)
        else:
            yield from ((method, prefix + route.path) for method in sorted(route.methods - {"HEAD"}))


def answers(visitor, name, headers, form):
    """What each route says of the repository with this name."""
    found = {}
    for method, route in every_route(visitor.app.routes):
        if route in ("/auth/sign-out", "/auth/sign-in"):  # they take no name, and change the visitor
            continue
        for number in ("1", "3") if "{number" in route else ("1",):
            known = {"owner": "acme", "name": name, "repo": name, "number": number}
            path = re.sub(r"\{(\w+)[^}]*\}", lambda part, known=known: known.get(part[1], "1"), route)
            body = {"json": {"kind": "pause", "reason": "x"}} if "/api/" in path else {"data": form}
            response = visitor.http.request(method, path, headers=headers, **(body if method != "GET" else {}))
            seen = f"{response.status_code} {sorted(response.headers)} {response.text}"
            found[method, route, number] = seen.replace(name, "NAME") if name in path else seen
    return found


@pytest.mark.parametrize("who", ["signed out", "stranger", "stranger with a token", "revoked token"])
def test_without_access_no_route_tells_a_private_repository_from_none(shop, who):
    visitor, token = Visitor(shop), shop.sandbox.add_user("stranger", "none")
    headers = {"Authorization": f"Bearer {token if 'stranger' in who else 'ghp_gone'}"} if "token" in who else {}
    form = {"kind": "pause", "reason": "x"}
    if who == "stranger":
        form |= visitor.sign_in("stranger").open("/").forms[0]

    private, missing = answers(visitor, "shop", headers, form), answers(visitor, "void", headers, form)

    assert {path for _, path, _ in private} >= {
        "/webhook",
        "/api/v1/queues",
        "/r/{owner}/{name}/pull/{number}/reports/{report}",
    }
    assert private == missing
    assert [route for route, seen in private.items() if TELLING.search(seen)] == []
    assert "Paused by" not in Visitor(shop).sign_in().open(SHOP).text


def test_the_same_requests_do_reach_the_repository_for_a_reader(shop):
    token = shop.sandbox.add_user("reader", "read")
    found = answers(Visitor(shop).sign_in("reader"), "shop", {"Authorization": f"Bearer {token}"}, {})

    for path in {path for method, path, _ in found if method == "GET" and "{owner}" in path and "order" not in path}:
        assert any(seen.startswith("200") for (_, one, _), seen in found.items() if one == path), path


def test_hostile_text_stays_text_on_every_page(shop):
    pages = crawl(Visitor(shop).sign_in())

    for path, page in pages.items():
        assert page.status == 200, path
        for tag, attributes in page.tags:
            assert not [name for name in attributes if name.startswith("on") or name == "style"], path
            assert tag != "style"
            assert tag not in ("script", "img") or attributes["src"].startswith("/static/"), path
            assert re.match("[/?#]|https?://", attributes.get("href", "/")), path
        assert all(form.get("csrf") or form["action"].endswith("/history") for form in page.forms), path
    for path in ("?base=main", "/history", "/pull/1", "/pull/3/reports/1", "/flaky", "/uncertain"):
        assert HOSTILE in pages[SHOP + path].text, path
    assert BRANCH in pages["/"].text
    assert "[See" not in pages[f"{SHOP}/pull/3"].text


def test_numbers_in_an_address_do_not_reach_into_another_repository(shop):
    admin = {"Authorization": f"Bearer {shop.sandbox.token}"}
    assert shop._http.post("/orgs/acme/repos", json={"name": "other"}, headers=admin).is_success
    shop.bot.sweep()
    visitor = Visitor(shop).sign_in()
    dequeue = visitor.open(f"{SHOP}/pull/4").form("dequeue")

    assert visitor.open("/r/acme/other").status == 200
    for path in ("/pull/1", "/pull/3/reports/1", f"/pull/{10**30}", "/pull/x", "?base=%00"):
        assert visitor.open(f"/r/acme/other{path}").status == 404
    for path in ("", "/flaky", "/uncertain", "/reports"):
        assert "zq" not in visitor.open(f"/r/acme/other{path}").text
    assert visitor.http.post("/r/acme/other/orders", data=dequeue).status_code == 422


def test_with_no_client_id_it_says_how_to_switch_it_on_and_shows_nothing(shop):
    visitor = Visitor(shop, client_id=None)

    assert "MERGEBOT_CLIENT_ID" in visitor.open("/").text
    assert not [seen for seen in answers(visitor, "shop", {}, {}).values() if TELLING.search(seen)]
