from docs.generate.markdown import block, bullets, code, table
from docs.generate.source import docstring, fields, listed, members, notes, objects, rows
from mergebot import audit
from mergebot.cli import database, doctor, footprint, init, init_gain
from mergebot.engine import notifier
from mergebot.footprint import explanation, recipe
from mergebot.footprint.ecosystems import model as ecosystems
from mergebot.onboarding import pins
from mergebot.pipeline import steps
from mergebot.pipeline.running import effects, results
from mergebot.pipeline.stores import base
from mergebot.pipeline.worktree import inputs
from mergebot.planning import certificate, commit_messages, notices
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.model import Change, Exemption, Job, OwnRun
from mergebot.replay import history, modelling, wording, workload
from mergebot.store import transcript, verifications
from mergebot.verification import masking
from mergebot.verification import model as report
from mergebot.verification.trials import clones

HEADER = ["Field", "Meaning"]


def parts(*titled):
    """For each model or list of rows, a sentence and then its fields."""
    for lead, part in titled:
        yield lead
        yield table(HEADER, fields(part) if isinstance(part, type) else part)


def keys(function, which=0):
    return rows(objects(function)[which])


def certificates():
    yield "## Certificates"
    yield from parts(
        (
            "A certificate is JSON in a git note on the commit that landed, under `refs/notes/landings/BASE`, with "
            "`BASE` percent-encoded. A batch has one, on its last commit. Certificates are not signed.",
            certificate.Certificate,
        ),
        ("Each of `jobs` has:", certificate.Proof),
        ("Its `waived`, which the audit checks against the config on `parent`, has:", Exemption),
        ("Its `own_run` has:", OwnRun),
        ("Each of `members` has:", certificate.Member),
        ("A `gate` has:", certificate.Clearance),
        ("Its `waiver` has:", certificate.GateWaiver),
        ("Each of `required_checks` has:", RequiredCheck),
    )
    yield "### Versions"
    yield f"This release writes format {certificate.FORMAT}."
    yield from docstring(certificate)[1:]
    yield "### What a digest covers"
    yield from docstring(recipe)[1:]
    yield "[Packages](packages.md) says what a package needs."


def the_plan():
    each = "test ({package})"
    api, web = (Job(f"test ({name})", package=name, each=each, folder=f"packages/{name}") for name in ("api", "web"))
    yield "## The plan"
    yield "The plan is the message of a build's commit. Names in it are JSON strings."
    yield block(commit_messages.build_message("5f2c9a", [Change(7, "0b1e…")], [api], [api, web], ["docs"]))
    yield bullets(*listed(commit_messages.build_message), *listed(commit_messages.gate_message))
    yield (
        "A plan counts only on the branch `mergebot/BASE/KEY`, in a commit whose subject is `mergebot build KEY`. "
        "Anywhere else, or if it is damaged or names neither a job nor a step, everything must run."
    )
    yield (
        '`mergebot plan --json` prints `{"planned": true, "jobs": […], "packages": […]}`. With no plan, `planned` is '
        "false, both lists are null, and `reason` says why."
    )


def reports():
    yield "## Verification reports"
    yield from parts(
        (
            "`mergebot verify --json` prints a report, and `--report` writes it as `report.json`. An answer is true, "
            'false or null. Null means "could not tell" if the question is in `asked`, and otherwise "not asked". '
            "Later releases may add fields and causes: ignore the first, and read the second as `unknown`.",
            report.Report,
        ),
        ("Each of `findings` and `on_the_base` has:", report.Finding),
        ("Each of `runs` has:", report.Run),
        ("Each of its `writes` has:", report.Write),
        ("Each of its `outputs` has:", report.Output),
    )
    yield "### Causes"
    yield (
        "Any difference in bytes makes a finding. Its cause is a guess, and never affects the verdict. To find it, "
        "zip, tar, ar, gzip, xz and bzip2 files and OCI layouts are opened, and SQLite files are compared by rows."
    )
    causes = [(*row, report.REMEDIES[one]) for row, one in zip(members(report.Cause), report.Cause, strict=True)]
    yield table(["Cause", "Meaning", "The usual remedy"], causes)
    yield (
        "For `reproducible`, each copy lacks what git ignores, except for virtual environments, what the step's "
        f"`inputs` need, and {code(*clones._INSTALLED)}."
    )
    yield "### Secrets"
    yield from docstring(masking)[1:]


def stores():
    yield "## Step stores"
    yield "`mergebot run` keeps a step's results under the step's digest, which covers:"
    yield bullets(*notes(steps.Ingredients).values())
    yield (
        "`.git`, the store and the step's own `outputs` are never inputs. Nor are these, unless git tracks them or a "
        f"glob spells out their name: {code('*.egg-info', *sorted(inputs._CACHES))}."
    )
    yield (
        f"The step gets that digest's hexadecimal digits as `MERGEBOT_IDEMPOTENCY_KEY`. If it has an `image`, it gets "
        f"`IMAGE:{steps.image_tag('DIGEST')}` as `MERGEBOT_IMAGE`."
    )
    yield from docstring(base)[1:]
    yield from docstring(results)[1:]
    yield "### Outside effects and probes"
    yield "A step with outside effects also has a record that is written before it starts."
    yield from docstring(effects)[1:]


def notifications():
    yield "## Notifications"
    yield (
        "The bot sends a JSON POST to `MERGEBOT_NOTIFY_URL` when someone has to act. A trouble that lasts is told "
        "once, and again if it ends and comes back."
    )
    yield table(["Event", "When"], members(notices.Event))
    yield table(HEADER, keys(notifier.Notifier._body))
    yield (
        "In `text`, `&`, `<` and `>` are written `&amp;`, `&lt;` and `&gt;`, as Slack asks. A zero-width space follows "
        "each `@` and breaks each `://` in a title, so that it mentions nobody."
    )
    yield "### The signature"
    yield (
        "The header `X-Mergebot-Signature-256` is `sha256=` and then the hexadecimal HMAC-SHA256 of the body. The key "
        "is `MERGEBOT_NOTIFY_SECRET`, or the App's webhook secret if that is not set."
    )
    yield block(
        'expected = "sha256=" + hmac.new(secret, body, "sha256").hexdigest()\n'
        'genuine = hmac.compare_digest(expected, headers["X-Mergebot-Signature-256"])',
        "python",
    )
    yield "### Delivery"
    yield "Notifications are sent oldest first, and a slow receiver delays only other notifications."
    yield bullets(*listed(notifier))


def workloads():
    change = workload.Arrival(number=1, queued_at=0, affects=("api", "web"), breaks="web")
    example = workload.Workload(runners=4, job_minutes={"api": 10, "web": 4}, changes=(change,))
    yield "## Workloads"
    yield "`mergebot replay` plays a workload's file. Its times are minutes, and other keys are ignored."
    yield block(example.model_dump_json(indent=2, exclude_defaults=True), "json")
    for model in workload.Workload, workload.Arrival:
        required = ["yes" if one.is_required() else "no" for one in model.model_fields.values()]
        yield table(
            ["Field", "Required", "Meaning"], [(a, b, c) for (a, c), b in zip(fields(model), required, strict=True)]
        )
    yield "### Replay's figures"
    yield from parts(
        (
            "`mergebot replay --json` prints these. A wait is the minutes from `queued_at` to landing, and is null if "
            "nothing landed. Each figure is a mean over the seeds.",
            [*keys(history._waits, 1), *keys(history.summarise, -1), *keys(wording.as_data)],
        ),
        ("`compared` has:", keys(wording.as_data, 1)),
        (
            "`report` is the path of the HTML report, if one was written. For a clone, `ingredients` lists the parts "
            "of the workload, each with:",
            modelling.Ingredient,
        ),
    )
    yield "### The trace"
    yield "`--trace` writes one JSON object a line, in the order in which things ended. Times are unrounded minutes."
    yield bullets(*listed(history.trace_lines))
    yield table(HEADER, fields(history.Run))


def outputs():
    yield "## `mergebot init --json`"
    yield from parts(
        ("It prints one object:", [*keys(init._as_json, -1), *fields(init_gain.Gain)]),
        ("Each of `tests` and `others` has:", keys(init._as_json)),
        ("Each of `costliest` has:", init_gain.Costly),
    )
    yield "## `mergebot doctor --json`"
    yield table(HEADER, keys(doctor.doctor.callback))
    yield from parts(("[The doctor's causes](reasons.md#the-doctor) are public. A finding has:", keys(doctor._as_json)))
    yield "## `mergebot pins --json`"
    yield from parts(
        (
            "It prints `version`, which is 1, and two lists, sorted by path and line. Each of `findings` has:",
            ecosystems.Finding,
        ),
        ("Each of `unchecked` has:", ecosystems.Unchecked),
    )
    yield from docstring(pins)[1:]
    yield "## `mergebot audit --json`"
    yield from parts(
        ("It prints `ok`, which is false if any commit is unproven. Each of `commits` has:", audit.Finding)
    )
    yield table(["Verdict", "Meaning"], members(audit.Verdict))
    yield "## `mergebot footprint --json`"
    yield from parts(("It describes one change:", keys(footprint._as_data)), ("A reason has:", explanation.Reason))
    yield "`mergebot digest --json` prints an object with the digest of each job, by its name."
    yield "## `mergebot flaky --json`"
    yield from parts(
        (
            "It prints `jobs` and `tests`, the costliest first. An item of `tests` names its `test`. Every item has:",
            keys(database._flaky_as_json, 1),
        ),
        ("Each flake in a `history` has:", keys(database._flaky_as_json)),
    )
    yield "## `mergebot reports --json`"
    yield from parts(
        (
            "With a report's id, it prints [that report](#verification-reports). Otherwise it prints `reports` and "
            "`under_way`, the newest first, and each item has:",
            verifications.Kept,
        )
    )
    yield table(["State", "Meaning"], members(VerificationState))
    yield "## `mergebot transcript --json`"
    yield from parts(
        ("It prints `lines`, of [these kinds](monitoring.md#the-transcript), each with:", transcript.Line),
        ("It also prints `repetitions`, each with:", transcript.Repetition),
    )


def page():
    yield "# Formats"
    yield (
        "These formats are public: later releases read them, and may add fields. Times are seconds since 1970 unless "
        "a field says otherwise. [The API's objects](api.md) are what `status`, `explain` and the orders print."
    )
    for section in certificates, the_plan, reports, stores, notifications, workloads, outputs:
        yield from section()
