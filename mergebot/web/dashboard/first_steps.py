"""From a new App to its first landing: the link that installs it, and a checklist of the doctor's findings."""

from dataclasses import dataclass

from sqlmodel import Session, col, select
from starlette.requests import Request
from starlette.responses import Response

from mergebot.config import Config
from mergebot.diagnosis import enforcement
from mergebot.diagnosis.findings import Cause, Finding
from mergebot.doctor import Diagnosis
from mergebot.github.users import Access
from mergebot.planning.lifecycles import EntryState
from mergebot.store.tables import EntryRow, QueueRow, RepositoryRow
from mergebot.web.dashboard import boards
from mergebot.web.dashboard.site import Site
from mergebot.web.dashboard.visit import RepositoryVisit, Visit

_APP, _JOBS, _CI = "Give the App what it needs", "Say what must pass", "Let CI run on builds"
_RULES, _ENFORCE = "Let the bot build and land", "Enforce the queue"
_CAUSES = {
    _APP: (Cause.INSTALLATION, Cause.PERMISSION, Cause.EVENT),
    _JOBS: (Cause.CONFIG, Cause.NO_JOBS),
    _CI: (),  # and any cause that is not named
    _RULES: (
        *(Cause.UP_TO_DATE, Cause.SIGNATURES, Cause.LINEAR_HISTORY, Cause.METHOD, Cause.NATIVE_QUEUE),
        *(Cause.BASE_RULE, Cause.BUILD_RULE, Cause.BRANCH_CLASH),
    ),
    _ENFORCE: (Cause.UNENFORCED,),
}
_STEP_OF = {cause: title for title, causes in _CAUSES.items() for cause in causes}


@dataclass(frozen=True)
class Step:
    title: str
    done: bool | None  # None if the doctor cannot tell until an earlier step is done
    findings: list[Finding]

    @property
    def enforces(self) -> bool:
        return self.title == _ENFORCE


@dataclass(frozen=True)
class Checklist:
    repository: RepositoryRow
    steps: list[Step]  # none before the doctor has answered
    trouble: str  # why it could not look
    label: str
    landed: bool


def steps(diagnosis: Diagnosis) -> list[Step]:
    found = {title: [one for one in diagnosis.findings if _STEP_OF.get(one.cause, _CI) == title] for title in _CAUSES}
    blocked = {title for title in found if any(one.stalls or one.cause is Cause.UNENFORCED for one in found[title])}
    seen = set(found) if diagnosis.complete and _JOBS not in blocked else {_APP, *blocked}
    return [Step(title, title not in blocked if title in seen else None, found[title]) for title in found]


def installing(site: Site, request: Request) -> Response:
    """Set-up's addresses, once there is an App. Anyone may ask, so the App is named only until it serves someone."""
    with Session(site.bot.database) as session:
        link = "" if boards.installed(session) else site.bot.app.install_url
    another = "code" in request.query_params
    return site.render(request, "installing", link=link, another=another, app_id=site.bot.app.id)


def readable(visit: Visit) -> list[RepositoryRow]:
    """Someone who has nothing to see, or comes from GitHub's page, may have installed the App just now."""
    found = visit.readable()
    if found and "setup_action" not in visit.request.query_params:
        return found
    visit.site.bot.find_new_installations()
    return visit.readable()


def on_the_overview(visit: Visit, repositories: list[RepositoryRow]) -> Checklist | None:
    """Until anything has landed, that of the first repository which the person can change."""
    with visit.database() as session:
        if _has_landed(session, repositories):
            return None
    users, token = visit.site.users, visit.signed_in.token
    theirs = (one for one in repositories if users.access(token, one.id, one.full_name) >= Access.WRITE)
    return next((_checklist(visit, one) for one in theirs), None)


def checklist(visit: RepositoryVisit) -> Response:
    """For writers: the doctor's findings on the default branch. The overview shows them until the first landing."""
    # The findings tell of settings that GitHub does not show to a reader.
    found = _checklist(visit, visit.repository) if visit.access >= Access.WRITE else None
    return visit.render("checklist", checklist=found)


def ruleset(visit: RepositoryVisit) -> Response:
    """The ruleset that enforces the queue, as a file to import."""
    headers = {"Content-Disposition": 'attachment; filename="mergebot-ruleset.json"'}
    return Response(enforcement.ruleset(visit.site.bot.app.id), headers=headers, media_type="application/json")


def _checklist(visit: Visit, repository: RepositoryRow) -> Checklist:
    its_queue = select(QueueRow).filter_by(repository=repository.id, base=repository.default_branch)
    with visit.database() as session:
        queue, landed = session.exec(its_queue).first(), _has_landed(session, [repository])
    found = visit.site.examinations.latest(repository, eager="x-fragment" not in visit.request.headers)
    known, trouble = (steps(found), "") if isinstance(found, Diagnosis) else ([], found)
    return Checklist(repository, known, trouble, (queue and queue.label) or Config().label, landed)


def _has_landed(session: Session, repositories: list[RepositoryRow]) -> bool:
    theirs = select(QueueRow.id).where(col(QueueRow.repository).in_([one.id for one in repositories]))
    landed = select(EntryRow.id).where(col(EntryRow.queue).in_(theirs), EntryRow.state == EntryState.LANDED)
    return session.exec(landed.limit(1)).first() is not None
