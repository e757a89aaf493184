"""`mergebot audit`"""

import json
import subprocess
from collections import Counter
from pathlib import Path

import click

from mergebot.audit import Audit, Finding, Verdict
from mergebot.cli.checkout import checkout
from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import command
from mergebot.cli.progress import showing_progress
from mergebot.git import GitError

_NOTES = "+refs/notes/landings/*:refs/notes/landings/*"


@command(
    exits={0: "Every landing is proven.", 1: "A commit lacks proof."},
    examples=["mergebot audit origin/main --since v2.0"],
)
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option(
    "--repo",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The clone to read. Default: the one that you are in.",
)
@click.option("--since", metavar="REV", help="Check only later commits. Default: start at the first certificate.")
@click.option("--remote", metavar="NAME", default="origin", show_default=True, help="The remote to fetch from.")
@click.option("--no-fetch", is_flag=True, help="Use the certificates that the clone already has.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def audit(revision: str, repo: Path, since: str | None, remote: str, no_fetch: bool, as_json: bool) -> None:
    """Check from a clone that every landing had passed CI.

    It fetches the certificates, and walks the first parents of REV, which is HEAD by default. For each landing, it
    works out the jobs and digests again, and checks that the certificate has evidence for each digest that changed. It
    names every commit that fails this or has no certificate.
    """
    with reported(GitError), checkout(repo) as git:
        tip, start = git.commit(revision).sha, git.commit(since).sha if since else None
        if not no_fetch and remote in git.run("remote").split():
            _fetch_certificates(git.git_dir, remote)
        with showing_progress("Checking commits") as progress:
            findings = list(Audit(git).findings(tip, start, progress))
    unproven = [finding for finding in findings if finding.verdict is Verdict.UNPROVEN]
    if as_json:
        click.echo(json.dumps({"ok": not unproven, "commits": [_as_json(finding) for finding in findings]}, indent=2))
    else:
        for finding in unproven:
            click.echo(f"{finding.commit} lacks proof: {finding.reason}")
        if not since and not any(finding.certificate for finding in findings):
            click.echo("No certificate is here yet. If the bot has landed a change, `git pull` its base branch first.")
        counts = Counter(finding.verdict for finding in findings)
        click.echo(", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict))
    raise SystemExit(1 if unproven else 0)


def _fetch_certificates(git_dir: Path, remote: str) -> None:
    # This git has the user's own settings, since it needs their credentials.
    done = subprocess.run(["git", "--git-dir", git_dir, "fetch", "--quiet", "--no-tags", "--", remote, _NOTES])
    if done.returncode:
        raise BadInput(f"cannot fetch the certificates from {remote}; --no-fetch uses those already here")


def _as_json(finding: Finding) -> dict[str, object]:
    certificate = finding.certificate.model_dump(mode="json") if finding.certificate else None
    return {"commit": finding.commit, "verdict": finding.verdict, "reason": finding.reason, "certificate": certificate}
