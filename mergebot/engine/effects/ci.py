"""Effects that start and stop CI."""

from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Push, Repeat, Request
from mergebot.git import RefUpdate


class PushBuild(Push):
    """The ref is created only if absent, and the commit is the same every time."""

    does = "start build {commit:.12} on {ref}"
    ref: str
    commit: str

    def updates(self, context: Context) -> list[RefUpdate]:
        return [RefUpdate(self.ref, None, self.commit)]

    def read_back(self, context: Context) -> str | None:
        return self.commit if context.mirror.remote_ref(self.ref) == self.commit else None


class DeleteBuildRef(Push):
    """A ref that someone else has moved is theirs now, and stays."""

    does = "delete {ref}"
    ref: str
    commit: str

    def updates(self, context: Context) -> list[RefUpdate]:
        return [RefUpdate(self.ref, self.commit, None)]

    def read_back(self, context: Context) -> str | None:
        return "" if context.mirror.remote_ref(self.ref) is None else None


class CancelRun(Request):
    does = "cancel workflow run {run}"
    run: int

    def request(self, context: Context) -> None:
        context.repo.cancel_run(self.run)

    def read_back(self, context: Context) -> str | None:
        run = context.repo.workflow_run(self.run)
        return "" if run and run.conclusion == "cancelled" else None


class RerunFailedJobs(Request):
    """Sent again after the new attempt had ended, this would start yet another."""

    does = "re-run the jobs that failed in attempt {attempt} of workflow run {run}"
    repeat = Repeat.NEVER

    run: int
    attempt: int  # the one that failed

    def request(self, context: Context) -> None:
        context.repo.rerun_failed_jobs(self.run)

    def read_back(self, context: Context) -> str | None:
        run = context.repo.workflow_run(self.run)
        return "" if run and run.attempt > self.attempt else None
