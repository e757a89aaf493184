"""One run of one step: restore it, or else build it and publish."""

import shlex
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from mergebot.pipeline.console import say, some, warn
from mergebot.pipeline.errors import Failed, StepError, Stopped
from mergebot.pipeline.running import locks
from mergebot.pipeline.running.effects import Intent, LastRun, Sighting, doubt, is_done, sighting
from mergebot.pipeline.running.explaining import changes, summary
from mergebot.pipeline.running.results import Results, distrust
from mergebot.pipeline.shell import execute, probed
from mergebot.pipeline.steps import Step, idempotency_key
from mergebot.pipeline.stores.base import Access, Entry, Record, Store, StoreError, result_key
from mergebot.pipeline.worktree.inputs import Input
from mergebot.pipeline.worktree.memory import recall, remember
from mergebot.pipeline.worktree.outputs import obstacle
from mergebot.pipeline.worktree.selection import unmatched
from mergebot.pipeline.worktree.workspace import Made, Workspace


@dataclass(frozen=True)
class Options:
    store: str
    read_only: bool
    wait: float
    access: Access
    force: bool = False
    explain: bool = False


class Runner:
    def __init__(
        self,
        step: Step,
        workspace: Workspace,
        store: Store,
        options: Options,
        tree_lock: int,
        environment: Mapping[str, str],
    ) -> None:
        self._step, self._workspace, self._store, self._options = step, workspace, store, options
        self._inherited = environment
        self._ingredients = step.ingredients(environment, workspace.inputs)
        self._digest = self._ingredients.digest
        self._name, self._locks = f"{step.name} ({self._digest[:19]})", [tree_lock]
        self._results = Results(step, self._digest, store, workspace)
        self._intent = Intent(step.name, self._digest, store)
        self._key = idempotency_key(self._digest)
        any_version = self._ingredients._replace(inputs={}, commands={}).digest
        self._last_run = LastRun(workspace.state / f"running-{idempotency_key(any_version)}.json")
        self._environment = {**environment, "MERGEBOT_IDEMPOTENCY_KEY": self._key}
        self.image = None
        if step.config.image:
            from mergebot.pipeline.stores.registry import Image

            self.image = Image(step.config.image, self._digest, options.access)
            self._environment["MERGEBOT_IMAGE"] = self.image.reference

    def run(self) -> None:
        if idle := unmatched(self._step.config.inputs, self._workspace.inputs):
            warn(f"no file counts for these inputs, so check their spelling: {some(idle)}")
        earlier = recall(self._workspace.state, "ingredients")
        now = summary(self._ingredients, earlier)
        for line in changes(earlier, now):
            self._explain(line)
        remember(self._workspace.state, "ingredients", now)
        with ExitStack() as held:
            if self._step.config.has_outside_effects:
                self._run_with_effects(held)
            else:
                self._run_without_effects(held)
        if strangers := self._workspace.strangers():
            say(f"left in place, though not from this step: {some(strangers)}")

    def settle(self, state: str) -> None:
        """Record what a person found out."""
        if not self._step.config.has_outside_effects:
            raise StepError(f"{self._step.name} has no outside effects, so there is nothing to settle")
        try:
            with ExitStack() as held:
                self._intent.read_at_rest(self._lock(held), self._options.wait)
                self._intent.write(state)
        except (StoreError, OSError) as error:
            raise Stopped(f"nothing was recorded: {error}") from None
        self._last_run.forget()
        say(f"{self._name} is recorded as {state}")

    def _explain(self, reason: str) -> None:
        if self._options.explain:
            say(reason)

    def _lock(self, held: ExitStack) -> str:
        path = self._store.lock_file(result_key(self._digest))
        self._locks.append(held.enter_context(locks.locked(path, self._options.wait)))
        return locks.identity(self._locks[-1])

    def _run_without_effects(self, held: ExitStack) -> None:
        entry = self._results.look_up()
        if self._reuse(entry):
            return
        if not self._options.read_only:
            try:
                self._lock(held)
            except OSError as error:
                warn(f"building without the store's lock: {error}")
            if (latest := self._results.look_up()) != entry and self._reuse(latest):
                return
        self._build()

    def _reuse(self, entry: Entry | None) -> bool:
        if reason := self._why_not(entry):
            self._explain(f"miss: {reason}")
            return False
        if self.image and not self._step.config.outputs:
            outcome = "its image exists"
        elif entry and self._results.restore(entry):
            outcome = "restored" if entry.archive else "has passed before"
        elif self._results.conflicts and self._workspace.is_up_to_date(self._digest):
            outcome = "up to date"
        else:
            if self._results.conflicts:
                say(f"not restored, as the stored result was not built on what is in {some(self._results.conflicts)}")
            self._explain("miss: the stored result cannot be used")
            return False
        self._explain("hit: this digest has been built before")
        say(f"{self._name}: {outcome}; nothing ran")
        return True

    def _why_not(self, entry: Entry | None) -> str | None:
        if self._options.force:
            return "--force was given"
        if entry and (reason := distrust(entry, self._step.config)):
            return reason
        if self.image and not self.image.exists():
            return f"the registry does not show {self.image.reference}"
        only_an_image = self.image and not self._step.config.outputs
        return None if entry or only_an_image else "the store has no result for this digest"

    def _run_with_effects(self, held: ExitStack) -> None:
        try:
            claimed = self._claim(held)
        except (StoreError, OSError) as error:
            raise Stopped(f"{self._name} has outside effects, and does not run without the store: {error}") from None
        if claimed:
            self._explain("miss: the store does not record this digest as done")
            self._build_with_effects()
            return
        self._explain("hit: the store records this digest as done")
        if self._options.force:
            again = self._command("not-done")
            raise Stopped(f"{self._name} is done, and --force repeats no deploy. To allow another run: {again}")
        with suppress(OSError):
            if (self._last_run.read() or {}).get("key") == self._key:
                self._last_run.forget()
        if self._step.config.outputs and not ((entry := self._results.look_up()) and self._results.restore(entry)):
            again = self._command("not-done")
            raise Stopped(f"{self._name} is done, but its outputs cannot be restored. To allow another run: {again}")
        say(f"{self._name}: already done; nothing ran")

    def _claim(self, held: ExitStack) -> bool:
        """True once the intent to run is recorded; False if the step is done."""
        done = (self._intent.read() or {}).get("state") == "done"
        if done and (self._options.read_only or not self._step.config.outputs):
            return False
        if self._options.read_only:
            raise StoreError("it is read-only, so the intent cannot be recorded")
        lock = self._lock(held)
        while True:
            record = self._intent.read_at_rest(lock, self._options.wait)
            if record and is_done(record):
                return False
            earlier = record or self._last_run.read() or {}
            theirs = earlier.get("key", self._key)
            if theirs != self._key:
                say("the inputs have changed since an earlier run began, and that run may have changed them itself")
                self._require_no_trace(earlier, self._probe(str(theirs)))
            seen = self._probe(self._key)
            if seen and seen.says_done and earlier.get("state") != "not-done":
                say("no run has reported back, but the probe says that the step is done")
                self._intent.write("done")
                return False
            if theirs == self._key and earlier and earlier.get("state") != "not-done":
                self._require_no_trace(earlier, seen)
            if self._intent.claim(record, seen, lock):
                self._last_run.begin(self._key, seen)
                return True

    def _require_no_trace(self, record: Record, seen: Sighting | None) -> None:
        if reason := doubt(record, seen) if self._step.config.probe else "it has no probe to ask":
            raise Stopped(
                f"the outcome of an earlier run of {self._name} is unknown, and {reason}. Nothing ran. "
                f"See what it did, and then, with the same inputs and variables, run `{self._command('done')}`, "
                f"or `{self._command('not-done')}` to allow another run."
            )
        say("an earlier run did not finish, and the probe shows that it changed nothing")

    def _command(self, state: str) -> str:
        store = ["--store", self._options.store] if self._options.store else []
        plain = ["--plain-http"] if self._options.access.plain_http else []
        return shlex.join(["mergebot", "run", self._step.name, *store, *plain, "--settle", state])

    def _probe(self, key: str) -> Sighting | None:
        if not self._step.config.probe:
            return None
        environment = self._environment | {"MERGEBOT_IDEMPOTENCY_KEY": key}
        with probed(self._step.config.probe, self._step.root, environment) as output:
            return sighting(output, key) if output else None

    def _build_with_effects(self) -> None:
        try:
            with self._intent.beating():
                self._build(self._intent.note_success)
        finally:
            self._intent.close()
            self._cast_doubt_on_new_digest()

    def _latest_digest(self, inputs: Mapping[str, Input]) -> str:
        return self._step.ingredients(self._inherited, inputs).digest

    def _cast_doubt_on_new_digest(self) -> None:
        """A deploy that writes among its own inputs would otherwise look new, and run again, every time."""
        if self._workspace.latest_inputs is None:
            return  # they could not be read again, which is as if the run had died
        with suppress(StoreError, StepError, OSError):
            if (digest := self._latest_digest(self._workspace.latest_inputs)) != self._digest:
                Intent(self._step.name, digest, self._store).cast_doubt(self._last_run.read() or {})
            self._last_run.forget()

    def _build(self, succeeded: Callable[[], None] = lambda: None) -> None:
        say(f"{self._name}: running")
        with self._workspace.building(self._ingredients.having({}).digest) as before:
            status = execute(self._step.config.run, self._step.root, self._environment, self._locks)
            changed = self._workspace.changed_inputs() or ([] if status else self._changed_commands())
            if self.image and not self._options.read_only and (changed or (status and self.image.exists())):
                self._results.spoil()
            if status:
                raise Failed(f"{self._name} failed with status {status}", status)
            if not changed:
                succeeded()
            made = self._workspace.finish(before)
        if made.untouched.stale:
            say(f"removed, as left from an earlier build: {some(sorted(made.untouched.stale))}")
        self._require_outputs(made)
        if changed:
            self._report_changed(changed)
        elif doubts := self._doubts(made):
            warn(f"the result was not stored, as {doubts}")
        else:
            stored = not self._options.read_only and self._results.publish(made, replacing=self._options.force)
            self._workspace.accept(self._digest, made.outputs, stored=stored)

    def _changed_commands(self) -> list[str]:
        """A deploy may change what they print, by tagging its release for one, and has succeeded all the same."""
        if self._step.config.has_outside_effects:
            return []
        now = self._step.ingredients(self._inherited, {}).commands
        return [f"the output of `{one}`" for one in now if now[one] != self._ingredients.commands[one]]

    def _require_outputs(self, made: Made) -> None:
        files = [path for path, found in made.outputs.items() if not stat.S_ISDIR(found.st_mode)]
        if missing := unmatched(self._step.config.outputs, [*files, *made.untouched.doubtful]):
            link = next(filter(None, (obstacle(self._step.root, glob) for glob in missing)), None)
            cause = f"; {link} is a link or a file, and outputs are never sought behind one" if link else ""
            cause = cause or (f"; {self._doubts(made)}" if made.untouched.missing else "")
            raise Failed(f"{self._name} wrote no file for its declared outputs: {some(missing)}{cause}")
        if self.image and self.image.exists() is False:
            raise Failed(f"{self._name} did not push {self.image.reference}, which it is given as MERGEBOT_IMAGE")

    def _doubts(self, made: Made) -> str | None:
        notes = some(self._workspace.memory.by_products)
        if missing := sorted(made.untouched.missing):
            return (
                f"the step did not bring back {some(missing)}, and may take them for built. "
                f"For a whole build, remove what it remembers: {notes}."
            )
        if doubtful := sorted(made.untouched.doubtful):
            return (
                f"the step did not write {some(doubtful)}, which may or may not be part of its result. "
                f"For a clean build, move them away{f', with what it remembers: {notes}' if notes else ''}."
            )
        return None

    def _report_changed(self, changed: list[str]) -> None:
        cause = f"inputs changed while the step ran: {some(changed)}"
        advice = "If the step writes them, list them in `outputs` or leave them out of `inputs`."
        if self.image:
            raise Failed(f"{self.image.reference} may not match its digest, as {cause}. {advice}")
        warn(f"the result was not stored, as {cause}. {advice}")
