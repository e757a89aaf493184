# yaml-language-server: $schema=../mergebot.schema.json
# One project. Both jobs read the whole tree, so the queue is a speculative train.
method: squash
jobs: [test, lint]
