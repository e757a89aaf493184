"""`mergebot verify`: run a step more than once, in copies of the working tree, and compare what the runs leave.

`subject` says what runs. A `trial` is one copy and the runs in it, and `questions` arranges the trials. `differences`,
`noise` and `exchanges` judge what they left, and `session` makes the report.
"""
