"""The scan of the source: imports and paths that leave a package, although no manifest says so.

`references` reads one file, and `summaries` gathers what leaves a folder. Both are remembered by object id, so an edit
costs one file and the folders above it. `reach` works out where those references lead in one layout of packages.
"""
