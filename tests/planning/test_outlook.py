"""Plans of a long queue rest on estimates, and their steps on merged trees."""

from hashlib import sha256

from mergebot.planning.model import Change, Conflict, Evidence, Job, Survey
from mergebot.planning.scheduler import Policy, Snapshot, make_schedule
from mergebot.planning.scheduler.outlook import Outlook

JOBS = {name: Job(name) for name in ("a", "b", "c")}


class Repository:
    """Change n edits its own file in package a, b or c. Those in `same_file` conflict with each other."""

    def __init__(self, count, same_file=()):
        self.queued = [Change(number, f"{number}") for number in range(count)]
        self.landed, self.same_file, self.merges = frozenset(), set(same_file), 0
        self.outlook, self.evidence = Outlook(), {}

    def survey(self, numbers):
        held = {name: sorted(one for one in numbers if "abc"[one % 3] == name) for name in JOBS}
        digests = {name: sha256(repr((name, its)).encode()).hexdigest() for name, its in held.items()}
        return Survey(" ".join(map(str, sorted(numbers))), JOBS, digests)

    def preview(self, changes):
        self.merges += 1
        numbers = self.landed | {change.number for change in changes}
        return Conflict(("same",)) if len(numbers & self.same_file) > 1 else self.survey(numbers)

    def files(self, before, after):
        return {"same" if int(one) in self.same_file else one for one in {*before.split()} ^ {*after.split()}}

    def plan(self):
        queue = Snapshot(self.queued, self.survey(self.landed), self.preview, [], self.evidence, Policy(3, batch=1))
        return self.outlook.plan(queue, self.files, lambda told: make_schedule(told, now=0))

    def step(self):
        """Plans once, and passes or lands whatever is asked for. Returns the ejected."""
        steps = self.plan()
        for start in steps.start:
            assert (
                start.jobs.items() <= self.survey(self.landed | {one.number for one in start.changes}).digests.items()
            )
            self.evidence |= {digest: Evidence(job, digest, True, "", "", 0) for job, digest in start.jobs.items()}
        gone = [step.change for step in steps.eject]
        for land in steps.land[:1] if not gone else ():
            self.landed |= {change.number for change in land.changes}
            self.queued = [change for change in self.queued if change not in land.changes]
        self.queued = [change for change in self.queued if change not in gone]
        return gone


def test_a_long_queue_lands_whole_with_few_merges_and_only_real_digests_are_built():
    repository = Repository(45)
    repository.step()
    repository.merges = 0
    while len(repository.landed) < 30:
        repository.step()
    assert repository.merges < 30 * 10  # merging the whole line would take 60 for each


def test_a_change_far_back_is_ejected_as_soon_as_a_landing_makes_it_conflict():
    repository = Repository(45, same_file={0, 43})
    while 0 not in repository.landed:
        assert repository.step() == []
    assert repository.step() == [Change(43, "43")]
