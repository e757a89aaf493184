"""Each page reads the database and fills a template."""

from markupsafe import Markup
from sqlmodel import Session
from starlette.responses import Response

from mergebot.planning.model import DAY
from mergebot.store import history, verifications
from mergebot.store.evidence import ranking_by_id
from mergebot.store.repositories import NotFound
from mergebot.store.tables import QueueRow
from mergebot.verification.model import BadReport, Report
from mergebot.verification.render import as_html
from mergebot.web.dashboard import boards, charts, dossier, first_steps, searching
from mergebot.web.dashboard.doubts import doubt
from mergebot.web.dashboard.picture import draw
from mergebot.web.dashboard.site import not_found
from mergebot.web.dashboard.visit import RepositoryVisit, Visit

ROWS = 50
"""Rows in a list on the dashboard. The rest are on the next page, or in the output of the matching command."""
_LATELY = 5
_MOST_REPORTS = 200
"""Newest verification reports that the dashboard lists. Older ones are not listed."""
_ORDERS_SHOWN_FOR = 5 * 60.0
_PERIODS = {"7": 7, "30": 30, "90": 90}


def overview(visit: Visit) -> Response:
    """Each queue's length, what holds it up, and its landings of the last day."""
    repositories = {repository.id: repository for repository in first_steps.readable(visit)}
    with visit.database() as session:
        tallies = boards.tallies(session, repositories.keys(), visit.now)
    active = [(repositories[tally.repository], tally) for tally in tallies if tally.is_active]
    active.sort(key=lambda pair: (not pair[1].holdups, pair[0].full_name.lower()))
    busy = {repository.id for repository, _ in active}
    quiet = [repository for repository in repositories.values() if repository.id not in busy]
    checklist = first_steps.on_the_overview(visit, list(repositories.values()))
    install_url = "" if repositories else visit.site.bot.app.install_url
    return visit.render("overview", active=active, quiet=quiet, checklist=checklist, install_url=install_url)


def queues(visit: RepositoryVisit) -> Response:
    """A queue, with a picture of its lanes. `?base=` picks the branch."""
    with visit.database() as session:
        queue, bases = _queue_asked_for(visit, session)
        if queue is None:
            return visit.render("queue", board=None, bases=bases)
        board = boards.board(session, queue, visit.now)
        landed = boards.landed_since(session, queue.id, visit.now - searching.SPANS["hour"])
        lately = history.events(session, queue.id, history.Search(), skip=0, most=_LATELY)
        orders = boards.orders(session, queue.id, None, visit.now - _ORDERS_SHOWN_FOR)
    skip = (visit.page - 1) * ROWS
    return visit.render(
        "queue",
        board=board,
        bases=bases,
        picture=draw(board.changes),
        rows=board.changes[skip : skip + ROWS],
        page=visit.page,
        more=len(board.changes) > skip + ROWS,
        landed=landed,
        lately=lately,
        orders=orders,
    )


def history_page(visit: RepositoryVisit) -> Response:
    """What landed or left, with pauses and freezes, the newest first. `?base=` picks the branch."""
    given = visit.request.query_params
    asked = {name: value for name in searching.FILTERS if (value := given.get(name, "").strip())}
    search, skip = searching.search_for(asked, visit.now), (visit.page - 1) * ROWS
    with visit.database() as session:
        queue, bases = _queue_asked_for(visit, session)
        events = history.events(session, queue.id, search, skip=skip, most=ROWS + 1) if queue else []
    choices = {"bases": bases, "spans": searching.SPANS, "outcomes": searching.OUTCOMES}
    return visit.render(
        "history", events=events[:ROWS], page=visit.page, more=len(events) > ROWS, asked=asked, **choices
    )


def _queue_asked_for(visit: RepositoryVisit, session: Session) -> tuple[QueueRow | None, list[str]]:
    """And the bases of all. The default branch may have no queue yet."""
    asked = visit.request.query_params.get("base")
    known = {queue.base: queue for queue in boards.queues(session, visit.repository.id)}
    if asked and asked not in (*known, visit.repository.default_branch):
        raise not_found()
    return known.get(asked or visit.repository.default_branch), list(known)


def pull_request(visit: RepositoryVisit) -> Response:
    """A pull request's state, estimate, jobs, builds, certificate and transcript. `?whole=1` adds routine writes."""
    repository, number = visit.repository.id, visit.number("number")
    kept = verifications.reports(visit.site.bot.database, repository, number, most=ROWS)
    whole, skip = "whole" in visit.request.query_params, (visit.page - 1) * ROWS
    with visit.database() as session:
        found = dossier.dossier(session, repository, number, visit.now)
        if found is None and kept:  # it was run twice, and never queued
            return visit.render("reports", reports=kept, most=ROWS, only=kept[0])
        if found is None:
            raise not_found()
        lines = dossier.transcript(session, repository, number, whole=whole, skip=skip, most=ROWS + 1)
        orders = boards.orders(session, found.queue.id, number, visit.now - _ORDERS_SHOWN_FOR)
    paging = {"lines": lines[:ROWS], "page": visit.page, "more": len(lines) > ROWS, "whole": whole}
    return visit.render("pull", it=found, base=found.queue.base, orders=orders, reports=kept, **paging)


def reports(visit: RepositoryVisit) -> Response:
    """The gate's newest reports."""
    kept = verifications.reports(visit.site.bot.database, visit.repository.id, most=_MOST_REPORTS)
    return visit.render("reports", reports=kept, most=_MOST_REPORTS, only=None)


def report(visit: RepositoryVisit) -> Response:
    """One of the gate's reports."""
    # CI wrote it, so it is parsed again, and shown by a template that escapes all of it.
    database, repository = visit.site.bot.database, visit.repository.id
    try:
        kept, stored = verifications.report(database, repository, visit.number("number"), visit.number("report"))
    except NotFound:
        raise not_found() from None
    try:
        body = Markup(as_html(Report.parse(stored), whole=False, with_flags=False))
    except BadReport:  # it is under way, or CI left none
        body = None
    return visit.render("report", kept=kept, body=body)


def flaky(visit: RepositoryVisit) -> Response:
    """The flaky jobs and tests that cost most. `?days=` picks the period."""
    days = _days(visit)
    with visit.database() as session:
        ranked = ranking_by_id(session, visit.repository.id, visit.now - days * DAY)
    jobs, tests = [one for one in ranked if not one.test], [one for one in ranked if one.test]
    return visit.render("flaky", jobs=jobs, tests=tests, days=days, most=ROWS)


def uncertain(visit: RepositoryVisit) -> Response:
    """The writes whose outcome is unknown, each with what to look for and the commands that settle it."""
    with visit.database() as session:
        records = boards.uncertain(session, visit.repository.id, ROWS + 1)
    return visit.render("uncertain", doubts=[doubt(*one) for one in records[:ROWS]], more=len(records) > ROWS)


def charts_page(visit: RepositoryVisit) -> Response:
    """The wait, and the CI minutes spent and saved, by day. `?days=` picks the period."""
    days = _days(visit)
    with visit.database() as session:
        found = charts.by_day(session, visit.repository.id, days=days, now=visit.now)
    return visit.render(
        "charts", days=days, totals=charts.totals(found), waits=charts.of_waits(found), ci=charts.of_ci(found)
    )


def _days(visit: Visit) -> int:
    return _PERIODS.get(visit.request.query_params.get("days", ""), 30)
