"""A self-hosted merge queue for GitHub.

Every Python module here is internal. The public surface is the command line, the HTTP routes,
the settings and the config file, as docs/reference/names.md lists them.
"""
