"""One workspace, written in each format. It is a mapping of names to a checksum and the names needed.

Names that begin with `member` are members, and `root` is the workspace's root.
"""

import json


def is_local(name):
    return name.startswith(("member", "root"))


def _toml(version, packages):
    lines = [f"version = {version}"]
    for package in packages:
        lines += ["[[package]]", *package]
    return "\n".join(lines)


def cargo(workspace):
    def package(name, checksum, needs):
        source = "" if is_local(name) else 'source = "registry+crates"'
        return [f'name = "{name}"', 'version = "1"', source, f'checksum = "{checksum}"', f"dependencies = {needs}"]

    return _toml(4, (package(name, *entry) for name, entry in workspace.items()))


def uv(workspace):
    def package(name, checksum, needs):
        source = f'editable = "{"." if name == "root" else name}"' if is_local(name) else 'registry = "pypi"'
        listed = ", ".join(f'{{ name = "{need}" }}' for need in needs)
        return [f'name = "{name}"', f"source = {{ {source} }}", f'hash = "{checksum}"', f"dependencies = [{listed}]"]

    return _toml(1, (package(name, *entry) for name, entry in workspace.items()))


def npm(workspace):
    entries = {}
    for name, (checksum, needs) in workspace.items():
        entry = {"integrity": checksum, "dependencies": dict.fromkeys(needs, "1")}
        if name.startswith("member"):
            entries |= {name: entry, f"node_modules/{name}": {"link": True, "resolved": name}}
        else:
            entries["" if name == "root" else f"node_modules/{name}"] = entry
    return json.dumps({"lockfileVersion": 3, "packages": entries}, indent=1)


def pnpm(workspace):
    importers, packages, snapshots = {}, {}, {}
    for name, (checksum, needs) in workspace.items():
        up = "../" if name.startswith("member") else ""
        versions = {need: f"link:{up}{need}" if is_local(need) else "1" for need in needs}
        if is_local(name):
            listed = {need: {"specifier": "workspace:*", "version": version} for need, version in versions.items()}
            importers["." if name == "root" else name] = {"note": checksum, "dependencies": listed}
        else:
            packages[f"{name}@1"], snapshots[f"{name}@1"] = {"integrity": checksum}, {"dependencies": versions}
    return json.dumps({"lockfileVersion": "9.0", "importers": importers, "packages": packages, "snapshots": snapshots})


WRITERS = {"Cargo.lock": cargo, "uv.lock": uv, "package-lock.json": npm, "pnpm-lock.yaml": pnpm}
