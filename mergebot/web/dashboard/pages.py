"""Each page reads the database and fills a template."""

from markupsafe import Markup
from starlette.responses import Response

from mergebot.engine.effects import Effect
from mergebot.planning.model import DAY
from mergebot.store import verifications
from mergebot.store.evidence import ranking_by_id
from mergebot.store.orders import pause_of
from mergebot.store.repositories import NotFound
from mergebot.verification.model import BadReport, Report
from mergebot.verification.render import as_html
from mergebot.web.dashboard import boards, charts, dossier
from mergebot.web.dashboard.charts import history
from mergebot.web.dashboard.picture import draw
from mergebot.web.dashboard.site import not_found
from mergebot.web.dashboard.visit import RepositoryVisit, Visit

ROWS = 50
_MOST_REPORTS = 200
_ORDERS_SHOWN_FOR = 5 * 60.0
_PERIODS = {"7": 7, "30": 30, "90": 90}


def overview(visit: Visit) -> Response:
    repositories = {repository.id: repository for repository in visit.readable()}
    with visit.database() as session:
        tallies = boards.tallies(session, repositories.keys(), visit.now - DAY)
    active = [(repositories[tally.repository], tally) for tally in tallies if tally.is_active]
    active.sort(key=lambda pair: pair[0].full_name.lower())
    busy = {repository.id for repository, _ in active}
    quiet = [repository for repository in repositories.values() if repository.id not in busy]
    return visit.render("overview", active=active, quiet=quiet)


def queues(visit: RepositoryVisit) -> Response:
    asked = visit.request.query_params.get("base")
    with visit.database() as session:
        known = {queue.base: queue for queue in boards.queues(session, visit.repository.id)}
        queue = known.get(asked or visit.repository.default_branch)
        if queue is None and asked:
            raise not_found()
        if queue is None:
            return visit.render("queue", board=None, bases=list(known))
        board = boards.board(session, queue)
        ended = boards.lately_ended(session, queue.id, 10)
        orders = boards.orders(session, queue.id, None, visit.now - _ORDERS_SHOWN_FOR)
    changes, skip = board.changes_at(visit.now), (visit.page - 1) * ROWS
    return visit.render(
        "queue",
        board=board,
        bases=list(known),
        picture=draw(changes),
        rows=changes[skip : skip + ROWS],
        page=visit.page,
        more=len(changes) > skip + ROWS,
        ended=ended,
        orders=orders,
    )


def pull_request(visit: RepositoryVisit) -> Response:
    repository, number = visit.repository.id, visit.number("number")
    kept = verifications.reports(visit.site.bot.database, repository, number, most=ROWS)
    with visit.database() as session:
        found = dossier.dossier(session, repository, number)
        if found is None and kept:  # it was run twice, and never queued
            return visit.render("reports", reports=kept, most=ROWS, only=kept[0])
        if found is None:
            raise not_found()
        lines = dossier.transcript(session, repository, number, skip=(visit.page - 1) * ROWS, most=ROWS + 1)
        pause = pause_of(session, found.queue)
        orders = boards.orders(session, found.queue.id, number, visit.now - _ORDERS_SHOWN_FOR)
    paging = {"lines": lines[:ROWS], "page": visit.page, "more": len(lines) > ROWS}
    return visit.render("pull", it=found, pause=pause, orders=orders, reports=kept, **paging)


def reports(visit: RepositoryVisit) -> Response:
    kept = verifications.reports(visit.site.bot.database, visit.repository.id, most=_MOST_REPORTS)
    return visit.render("reports", reports=kept, most=_MOST_REPORTS, only=None)


def report(visit: RepositoryVisit) -> Response:
    """CI wrote it, so it is parsed again, and shown by a template that escapes all of it."""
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
    days = _days(visit)
    with visit.database() as session:
        ranked = ranking_by_id(session, visit.repository.id, visit.now - days * DAY)
    jobs, tests = [one for one in ranked if not one.test], [one for one in ranked if one.test]
    return visit.render("flaky", jobs=jobs, tests=tests, days=days, most=ROWS)


def uncertain(visit: RepositoryVisit) -> Response:
    with visit.database() as session:
        records = boards.uncertain(session, visit.repository.id, ROWS + 1)
    effects = [(record, Effect.of(record).describe()) for record in records[:ROWS]]
    return visit.render("uncertain", effects=effects, more=len(records) > ROWS)


def charts_page(visit: RepositoryVisit) -> Response:
    days = _days(visit)
    with visit.database() as session:
        found = history(session, visit.repository.id, days=days, now=visit.now)
    return visit.render(
        "charts", days=days, totals=charts.totals(found), waits=charts.of_waits(found), ci=charts.of_ci(found)
    )


def _days(visit: Visit) -> int:
    return _PERIODS.get(visit.request.query_params.get("days", ""), 30)
