import re

from sqlalchemy import create_engine
from sqlmodel import SQLModel

from docs.generate.markdown import code, table
from docs.generate.source import labelled, listed, notes, objects, rows, span
from mergebot.engine import housekeeping, router
from mergebot.store import journal, retention, transcript
from mergebot.web import probes
from webhooks import Delivery


def metrics():
    database = create_engine("sqlite://")
    for tables in {SQLModel.metadata, Delivery.metadata}:
        tables.create_all(database)
    for figure in probes._read(database, 0):
        labels = figure.label and f"`{figure.label}`: {code(*figure.values)}"
        yield code(f"mergebot_{figure.name}"), labels, figure.meaning
    database.dispose()


def periods():
    for name in "BODIES", "DELIVERY_IDS", "HISTORY":
        yield re.sub(r"\.$", "", notes(retention)[name]), span(getattr(retention, name))


def page():
    yield "# Monitoring"
    yield "## Probes"
    yield (
        "`GET /healthz` answers 200 while the process runs. `GET /readyz` answers 503, with the cause in `status`, if "
        "the database does not answer, the data folder's disk is full, or GitHub refuses the App's credentials. It is "
        "also not ready during set-up. An outage of GitHub or Redis leaves it ready, since a webhook can be stored "
        "without them. Workers listen on no port."
    )
    yield "## Metrics"
    yield (
        "`GET /metrics` is in Prometheus's format, needs no token, and names no repository, branch, job or person. "
        f"The figures come from the database, and are at most {span(probes._FRESH_SECONDS)} old. Every `serve` process "
        "gives the same ones, the workers' work included, so aggregate with `max` and not `sum`. Only `process_*` "
        "describes the process that answers. Names that end in `_total` are counters, and the rest are gauges."
    )
    yield table(["Metric", "Label", "Meaning"], metrics())
    yield (
        "Alert if `uncertain_effects` or `failing_queues` stays above 0 for ten minutes. A last sweep or an unread "
        "webhook that is older than five minutes means that nothing is running the queues. If another bot is seen, "
        "stop one of the two."
    )
    yield "## Logs"
    yield (
        "Logs go to standard error. With `MERGEBOT_LOG_FORMAT=json`, each line is one object with `time`, `level`, "
        "`logger` and `message`. An error that stops the start is plain text. Each line of the transcript is logged, "
        "and adds:"
    )
    yield table(["Field", "Meaning"], rows(objects(journal.Journal.save)[0]))
    yield "In JSON, each webhook gets a line too. That adds the first two of these, and the rest if it was routed:"
    yield table(["Field", "Meaning"], [row for one in objects(router._log) for row in rows(one)])
    yield "A write names no webhook, because a pass plans from all that is known. Join the two by `number`."
    yield "## The transcript"
    yield (
        "`mergebot transcript` prints a queue's decisions and writes, oldest first, with times in UTC. A build's lines "
        "are filed under the last pull request in it. [Formats](formats.md) has the fields of a line."
    )
    yield table(["Kind", "Meaning"], labelled(listed(transcript)))
    yield "## Retention"
    yield (
        f"Old records are deleted at intervals of {span(housekeeping.PRUNE_EVERY)}, unless they are still in use. "
        "Verification reports are kept for ever, and so is a small row for each labelling, landing and build."
    )
    yield table(["Record", "Kept for"], periods())
