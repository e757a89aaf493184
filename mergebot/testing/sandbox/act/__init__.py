"""Runs a repository's own workflow files, as GitHub Actions would.

act runs the steps of one job at a time. All that GitHub's service does is done here, because act leaves it out or does
it differently: `workflows` turns a file into named jobs, `runs` says which workflows an event starts and starts
each job in its turn, and `runner` hands it to act. `isolate` and `stand_ins` are scripts that run beside act.
"""
