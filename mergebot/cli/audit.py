"""`mergebot audit`"""

import json
import subprocess
from collections import Counter
from pathlib import Path

import click

from mergebot.audit import Audit, Finding, Verdict
from mergebot.cli.checkout import checkout
from mergebot.cli.errors import BadInput, reported
from mergebot.git import GitError

_NOTES = "+refs/notes/landings/*:refs/notes/landings/*"


@click.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option("--repo", type=click.Path(path_type=Path), default=".", help="A clone.  [default: .]")
@click.option("--since", metavar="REV", help="Check only later commits.  [default: from the first certificate]")
@click.option("--remote", default="origin", show_default=True, help="Where to fetch the certificates from.")
@click.option("--no-fetch", is_flag=True, help="Use the certificates that the clone already has.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def audit(revision: str, repo: Path, since: str | None, remote: str, no_fetch: bool, as_json: bool) -> None:
    """Recompute each landing's certificate, and name any commit that lacks proof (exit 1)."""
    with reported(GitError), checkout(repo) as git:
        tip, start = git.commit(revision).sha, git.commit(since).sha if since else None
        if not no_fetch and remote in git.run("remote").split():
            _fetch_certificates(git.git_dir, remote)
        findings = list(Audit(git).findings(tip, start))
    unproven = [finding for finding in findings if finding.verdict is Verdict.UNPROVEN]
    if as_json:
        click.echo(json.dumps({"ok": not unproven, "commits": [_as_json(finding) for finding in findings]}, indent=2))
    else:
        for finding in unproven:
            click.echo(f"{finding.commit} lacks proof: {finding.reason}")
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
