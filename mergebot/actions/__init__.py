"""GitHub Actions workflows, read without running them. `mergebot init`, `mergebot doctor` and the gate ask here.

Start at `workflows`, which reads jobs and steps from the YAML of `source`. `triggers` says whether a push starts one,
`expressions` what a condition comes to, and `naming` and `matrices` what its checks are called. `roles` tells
tests from the rest, and `filters` knows what chooses tests by a diff.

Digests do not rest on any of this: `footprint.workflows` searches the text, so that a parser's slip narrows nothing.
"""
