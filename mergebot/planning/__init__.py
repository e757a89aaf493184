"""Every decision, as functions from values to values. Nothing here reads or writes anything.

Take three labelled pull requests, A, B and C, whose footprints overlap.

- `authorisation` says which head each label stands for, and `admission` whether GitHub's rules are met.
- `scheduler` proposes the builds A, A+B and A+B+C at once.
- `ci.verdicts` turns the checks on each build into one result for each job.
- If A passes and A+B fails, B is a suspect: it is retried, while C is built again as A+C. B is ejected only for
  builds whose other changes have landed. Until then the fault may be theirs.
- `ci.experience` is what the runs have taught: how long jobs take, and how often they fail.
- `rule` alone says whether a tree may land. A mistake anywhere else can waste time, but nothing more.
- `commit_messages` writes the message of the commit that lands, and `status` what the pull request is told.

Times are seconds since the epoch, and durations are seconds.
"""
