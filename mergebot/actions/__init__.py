"""GitHub Actions workflows, read without running them. `mergebot init`, `mergebot doctor` and the gate ask here.

Start at `workflows`, which reads jobs and steps from the YAML of `source`. `triggers` says whether a push starts one,
`expressions` what a condition comes to, and `naming` and `matrices` what its checks are called. `roles` tells
tests from the rest, and `paths` and `filters` know what chooses tests by a diff. `drift` widens a config whose
workflows have changed since `init` wrote it.

Otherwise digests rest on none of this: `footprint.workflows` searches the text, so a parser's slip narrows nothing.
"""
