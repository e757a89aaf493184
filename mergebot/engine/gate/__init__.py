"""The gate on changes to the control plane, and the `run-twice` label.

`keeper` is all that a pass speaks to. `tasks` says what must be verified, `verifications` pursues each task on builds
that the scheduler never sees, and `verdicts` and `twice` read what CI left there, in its `artifacts`.
"""
