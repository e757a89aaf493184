"""Simulations of a queue: the bot's own planner, and the policies that it is compared with, on a workload.

workload         what is played: from a file, or from a clone (modelling)
queue, train     play it on the simulated `ci`, which leaves a `history`
comparison       plays every policy on every seed, and keeps their figures. Start here
wording, report  the result for a terminal, a script or a browser
"""
