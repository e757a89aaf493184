"""What runs inside a user's CI. It needs a checkout, and neither GitHub nor the bot.

    plan               `mergebot plan`
    running, stores    `mergebot run`

A run begins with a step from `steps`, and finds its files through `worktree`. So does `mergebot verify`, which is in
`mergebot.verification`.
"""
