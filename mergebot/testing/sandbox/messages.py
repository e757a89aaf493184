"""What GitHub writes in a merge commit or a squash when the caller does not say."""

import re

from mergebot.testing.sandbox.bare import Commit
from mergebot.testing.sandbox.model import Pull, Repo

_CO_AUTHOR = re.compile(r"^co-authored-by: *(.+ <.+>)$", re.IGNORECASE | re.MULTILINE)


def of_a_merge(repo: Repo, pull: Pull) -> tuple[str, str]:
    """The choices are those of the repository's settings [spec]."""
    title = f"Merge pull request #{pull.number} from {pull.head_repo.owner.login}/{pull.head_ref}"
    if repo.settings.merge_commit_title == "PR_TITLE":
        title = f"{pull.title} (#{pull.number})"
    bodies = {"PR_TITLE": pull.title, "PR_BODY": pull.body or "", "BLANK": ""}
    return title, bodies[repo.settings.merge_commit_message]


def of_a_squash(repo: Repo, pull: Pull, base: str) -> tuple[str, str]:
    """Only a body that GitHub writes names the co-authors: one that is given is taken as it is [seen by Kodiak]."""
    commits = [commit for commit in repo.objects.between(base, pull.head_sha) if len(commit.parents) < 2]
    title, details = pull.title, "\n\n".join(f"* {commit.message}" for commit in commits)
    if len(commits) == 1 and repo.settings.squash_merge_commit_title == "COMMIT_OR_PR_TITLE":  # [docs]
        title, details = commits[0].subject, commits[0].message.partition("\n")[2].strip()
    bodies = {"COMMIT_MESSAGES": details, "PR_BODY": pull.body or "", "BLANK": ""}
    body = bodies[repo.settings.squash_merge_commit_message]
    return f"{title} (#{pull.number})", f"{body}\n\n{_co_authors(pull, commits)}".strip()


def _co_authors(pull: Pull, commits: list[Commit]) -> str:
    """Every author but the pull request's own [seen by Reviewable]."""
    people = [f"{one.author.name} <{one.author.email}>" for one in commits if one.author.email != pull.author.email]
    people += [person for commit in commits for person in _CO_AUTHOR.findall(commit.message)]
    return "\n".join(f"Co-authored-by: {person}" for person in dict.fromkeys(people))
