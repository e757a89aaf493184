"""What the ledger says that the bot did, held against what it promised."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from sqlalchemy import Engine
from sqlmodel import Session, select

from mergebot.store.tables import EffectRow, EffectState, TranscriptRow
from mergebot.testing.chaos.ci import is_build_ref
from mergebot.testing.chaos.mischief import BOT, LONGEST_STALENESS, kind_of
from mergebot.testing.chaos.people import People, Pull, Way
from mergebot.testing.chaos.stage import PACKAGES, Feature, Stage
from mergebot.testing.chaos.ties import ANSWER, Place, Ties
from mergebot.testing.sandbox import Attempted, Fault, Write

VERY_LATE = "committed past the bound"
RACE = "race for the base"
NO_FAULT = "none"

# GitHub offers no key or condition that could make these safe. They must be noticed and reported instead.
_UNGUARDED = {"merge API", "comment", "check run", "issue closing"}
_UNAVOIDABLE = (RACE, VERY_LATE, Fault.TWICE)


class Grade(StrEnum):
    ONCE = "once"
    REPORTED = "reported"  # repeated or unproven for a reason that nothing could prevent, and the bot said so
    WRONG = "wrong"


@dataclass(frozen=True)
class Graded:
    """One thing that the bot made, and the worst fault that any request to make it met."""

    effect: str
    fault: str
    grade: Grade


@dataclass
class Ruling:
    seed: int
    way: Way | None  # None if an exception cut the episode short
    crashes: int
    writes: int = 0
    faults: int = 0
    graded: list[Graded] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)
    features: list[Feature] = field(default_factory=list)


class Judge:
    def __init__(self, stage: Stage, people: People, database: Engine, races: set[int], in_flight: float) -> None:
        sandbox, self._had = stage.sandbox, set(stage.had)
        self._people, self._git, self._races, self._in_flight = people, people.origin, races, in_flight
        self._ledger = [write for write in sandbox.ledger if write.actor == BOT]
        self._runs_ended = [write for write in sandbox.ledger if write.kind == "run_finish"]
        self._requests = {write.serial: (write, fault) for write, fault in sandbox.faults.log if write.actor == BOT}
        with Session(database) as session:
            self._transcript = list(session.exec(select(TranscriptRow)))
            self._done = list(session.exec(select(EffectRow).where(EffectRow.state == EffectState.DONE)))
        self._made: dict[tuple[str, str], list[Write]] = defaultdict(list)
        self._landed: dict[int, Place] = {}
        self._own = [
            (place, write)
            for place, write in enumerate(sandbox.ledger)
            if write.actor == BOT and not self._is_restacking(write)
        ]
        for place, write in self._own:
            for within, (effect, name) in enumerate(self._things_made_by(write)):
                self._made[effect, name].append(write)
                if effect in ("push landing", "merge API"):
                    self._landed.setdefault(int(name), (place, within))
        self._ties = Ties(sandbox.ledger, people, self._landed)

    def rule(self, seed: int, way: Way, *, crashes: int, drained: bool) -> Ruling:
        ruling = Ruling(
            seed, way, crashes, len(self._requests), sum(bool(fault) for _, fault in self._requests.values())
        )
        for (effect, name), writes in self._made.items():
            faults, harm = self._faults_met(effect, name), self._harm(effect, name, writes)
            excused = effect in _UNGUARDED and faults[0] in _UNAVOIDABLE
            grade = Grade.ONCE if not harm else Grade.REPORTED if excused and self._reported(name) else Grade.WRONG
            ruling.graded.append(Graded(effect, faults[0], grade))
            if grade is Grade.WRONG:
                ruling.violations.append(f"{effect} {name} {harm} (faults: {', '.join(faults)})")
        ruling.violations += [
            *self._dropped_work(),
            *self._trespasses(),
            *self._false_claims(),
            *self._ties.violations(),
        ]
        ruling.violations += [] if drained else ["the queue did not drain"]
        ruling.features = sorted(self._had)
        return ruling

    def _is_restacking(self, write: Write) -> bool:
        """After an asynchronous merge GitHub moves the rest of the stack, in the name of whoever asked for it."""
        moves = write.kind == "edit" or write.detail.get("via") == "tidying"
        return moves and write.cause is not None and _is_asynchronous(self._requests[write.cause][0])

    def _things_made_by(self, write: Write) -> list[tuple[str, str]]:
        request = self._requests[write.cause][0] if write.cause is not None else None
        if request is None:
            return []
        if write.kind == "ref" and is_build_ref(write.detail["ref"]) and write.detail["new"].strip("0"):
            return [("build", write.detail["ref"])]  # a retry is another build, with a ref of its own
        if write.kind == "close" and write.detail["number"] in self._people.issues:
            return [("issue closing", f"issue/{write.detail['number']}")]  # also GitHub's own, on the bot's landing
        if write.kind in ("comment", "check_run", "rerun", "edit") or write.detail.get("ref") == "refs/heads/main":
            return [(kind_of(request), name) for name in self._names(request)]
        return []

    def _names(self, request: Attempted) -> list[str]:
        """What a request sets out to make: refs, a marker, a run's next attempt, or pull requests' landings."""
        match kind_of(request):
            case "build":
                return re.findall(r"refs/heads/mergebot/main/\w{20}", request.body.decode(errors="replace"))
            case "comment":
                return re.findall(r"<!-- mergebot:(.*) -->", json.loads(request.body)["body"])
            case "check run":
                return [json.loads(request.body)["external_id"]]
            case "re-run":
                run = int(request.path.split("/")[-2])
                return [
                    f"{run}/{sum(end.detail['run_id'] == run and end.at <= request.at for end in self._runs_ended)}"
                ]
            case "merge API":
                return [request.path.split("/")[-2]]
            case "retarget":
                return [f"base/{request.path.split('/')[-1]}"]
            case "issue closing":
                return [f"issue/{request.path.split('/')[-1]}"]
            case "push landing":
                return list(self._merges_in(request))
        return []

    def _merges_in(self, push: Attempted) -> dict[str, str]:
        """The head that a push merges for each pull request, as its commits say."""
        [(old, new)] = re.findall(r"(\w{40}) (\w{40}) refs/heads/main", push.body.decode(errors="replace"))
        return {
            re.findall(r"Merge pull request #(\d+)", self._git.read_object(commit.sha).decode())[0]: commit.parents[1]
            for commit in (self._git.first_parents(old, new) if self._git.find(new) else [])
        }

    def _faults_met(self, effect: str, name: str) -> list[str]:
        """Worst first."""
        met: list[str] = []
        for request, injection in self._requests.values():
            if kind_of(request) == effect and name in self._names(request):
                very_late = injection and injection.fault is Fault.LATE and injection.seconds >= self._in_flight
                met += [VERY_LATE if very_late else injection.fault] if injection else []
                met += [RACE] if self._lost_a_race(request) else []
        return sorted(met, key=lambda fault: fault not in _UNAVOIDABLE) or [NO_FAULT]

    def _lost_a_race(self, request: Attempted) -> bool:
        """Whether a person pushed to the base between the bot's last look and the request taking effect."""
        took_effect = [write.at for write in self._ledger if write.cause == request.serial]
        pushed_meanwhile = any(request.at < at <= max(took_effect, default=0) for at in self._people.pushed_by_hand)
        return request.serial in self._races or (kind_of(request) == "merge API" and pushed_meanwhile)

    def _harm(self, effect: str, name: str, writes: list[Write]) -> str:
        if effect in ("push landing", "merge API"):
            return self._harm_of_landings(self._people.pulls[int(name)], writes)
        if len(writes) > 1:
            return f"happened {len(writes)} times"
        if effect == "re-run" and any(one.sends > 1 for one in self._done if one.key.endswith(f"/rerun/{name}")):
            return "was sent again"
        return ""

    def _harm_of_landings(self, pull: Pull, writes: list[Write]) -> str:
        """A pull request that is pushed to as it lands stays open. Labelled again, it rightly lands another head."""
        requests = [self._requests[write.cause or 0][0] for write in writes]
        if len({self._head_in(request, pull) for request in requests}) < len(writes):
            return f"happened {len(writes)} times"
        return next(filter(None, map(partial(self._harm_of_landing, pull), writes, requests)), "")

    def _harm_of_landing(self, pull: Pull, landing: Write, request: Attempted) -> str:
        old, new = landing.detail["old"], landing.detail["new"]
        if not self._git.is_ancestor(old, of=new):
            return "overwrote the base"
        lacking = self._lacking(old, new)
        self._had |= {Feature.NATIVE_MERGE} if _is_asynchronous(request) else set()
        self._had |= {Feature.OWN_PROOF} if self._lacking(old, new, own_runs=False) != lacking else set()
        if lacking and not (kind_of(request) == "merge API" and self._was_rightly_passed_over(pull, old, new)):
            return f"landed though {lacking[0]} never passed on that tree"
        return "" if self._was_authorised(pull, request) else "was not authorised"

    def _lacking(self, old: str, new: str, *, own_runs: bool = True) -> list[str]:
        """An own run proves what it really ran, on the merge that it really checked out."""
        passes = self._people.ci.passes + (self._people.ci.own_passes if own_runs else [])

        def is_proven(package: str) -> bool:
            passed = [commit for name, commit in passes if name == package]
            return self._inputs(new, package) in {self._inputs(commit, package) for commit in (old, *passed)}

        return [package for package in PACKAGES if not is_proven(package)]

    def _was_rightly_passed_over(self, pull: Pull, old: str, new: str) -> bool:
        """The config opts in, it passed in company, and then the batch's last tree was proven or the tip was built."""
        companies = [self._changes_in(commit) for _, commit in self._people.ci.passes]
        if not self._people.opted_in or not any(pull.number in one and len(one) > 1 for one in companies):
            return False
        builds = [writes[0].detail["new"] for (effect, _), writes in self._made.items() if effect == "build"]
        of_tips = [self._git.commit(build) for build in builds if not self._changes_in(build)]
        built = {build.tree for build in of_tips if self._git.is_ancestor(build.parents[0], of=old)}
        tips = [self._git.commit(new), *self._git.first_parents(new, "refs/heads/main")]
        return any(tip.tree in built or not self._lacking(old, tip.sha) for tip in tips)

    def _changes_in(self, build: str) -> list[int]:
        return [int(number) for number in re.findall(r"Mergebot-Change: (\d+)", self._git.read_object(build).decode())]

    def _inputs(self, commit: str, package: str) -> tuple[str, ...]:
        found = (self._git.find(f"{commit}:{folder}") for folder in (package, "shared", ".github"))
        return tuple(one[0] if one else "" for one in found)

    def _head_in(self, request: Attempted, pull: Pull) -> str:
        by_api = kind_of(request) == "merge API"
        return str(json.loads(request.body)["sha"]) if by_api else self._merges_in(request)[str(pull.number)]

    def _was_authorised(self, pull: Pull, request: Attempted) -> bool:
        head = self._head_in(request, pull)
        stood = any(
            head == was and since <= request.at <= until + LONGEST_STALENESS for was, since, until in pull.labelled
        )
        return stood and pull.approved_at <= request.at

    def _reported(self, name: str) -> bool:
        return any(
            (line.kind == "duplicate" and f"/{line.key}".endswith(f"/{name}"))
            or (line.kind == "paused" and str(line.number) == name)
            for line in self._transcript
        )

    def _dropped_work(self) -> Iterator[str]:
        told = {
            write.detail["number"]
            for write in self._ledger
            if write.kind == "comment" and "failed" in write.detail["body"] and ANSWER not in write.detail["body"]
        }
        for number, pull in self._people.pulls.items():
            state = self._people.call("GET", f"/pulls/{number}")
            excuses = self._ties.was_orphaned, self._ties.was_left_behind, self._ties.was_moved_unseen
            ejected = (pull.broken and number in told) or any(excuse(pull) for excuse in excuses)
            if pull.wanted and number not in self._landed and not ejected:
                yield f"#{number} was labelled, but neither landed nor ejected for a failure"
            whole = number in self._landed and self._people.has_landed(pull)  # not if a push came as it was landing
            if state["state"] == "open" and (state["labels"] or whole):
                yield f"#{number} is left {'open after landing' if whole else 'labelled'}"
        if left := self._git.run("for-each-ref", "--format=%(refname)", "refs/heads/mergebot/"):
            yield f"build refs are left: {left.split()}"

    def _trespasses(self) -> Iterator[str]:
        builds = {
            write.detail["new"] for (effect, _), writes in self._made.items() if effect == "build" for write in writes
        }
        comments = {write.detail["id"] for write in self._ledger if write.kind == "comment"}
        for place, write in self._own:
            ref = write.detail.get("ref", "")
            allowed = {
                "ref": is_build_ref(ref) or ref in ("refs/heads/main", "refs/notes/landings/main"),
                "cancel": write.detail.get("sha") in builds,
                "rerun": write.detail.get("sha") in builds and bool(write.detail.get("failed_only")),
                "label_create": write.detail.get("name") in ("merge-queue", "merge-when-ready"),
                "close": write.detail.get("number") in self._landed or self._ties.permits(place),
                "edit": self._ties.permits(place),
                "comment_delete": write.detail.get("id") in comments,
            }
            if not allowed.get(
                write.kind, write.kind in ("merge", "comment", "check_run", "check_run_edit", "label", "unlabel")
            ):
                yield f"touched what is not the bot's: {write.kind} {write.detail}"

    def _false_claims(self) -> Iterator[str]:
        for effect in self._done:
            claim = {
                "PushBuild": ("build", effect.intent.get("ref", "")),
                "RerunFailedJobs": ("re-run", f"{effect.intent.get('run')}/{effect.intent.get('attempt')}"),
                "Retarget": ("retarget", f"base/{effect.number}"),
                "CloseIssue": ("issue closing", f"issue/{effect.intent.get('issue')}"),
                "Comment": ("comment", effect.key),
                "CreateCheckRun": ("check run", effect.key),
                "LandByPush": ("push landing", str(effect.number)),
                "LandByMerge": ("merge API", str(effect.number)),
            }.get(effect.kind)
            if claim and claim not in self._made:
                yield f"{effect.key} is recorded as done, but the ledger lacks it"
        for number, pull in self._people.pulls.items():
            heads = {head for head, _, _ in pull.labelled}
            runs = (self._people.call("GET", f"/commits/{head}/check-runs?filter=all")["check_runs"] for head in heads)
            shown = [run for listed in runs for run in listed if run["name"] == "mergebot"]
            if any(run["output"]["title"].startswith("Landed") for run in shown) != (number in self._landed):
                yield f"the check run of #{number} is wrong about whether it landed"
            if any(run["status"] != "completed" for run in shown):
                yield f"a check run of #{number} never ended"


def _is_asynchronous(request: Attempted) -> bool:
    return request.path.endswith("/merge-async")
