"""Trees written as dictionaries, and stored by real git."""

import json
from functools import partial
from itertools import count
from typing import NamedTuple

from mergebot.config import read_config
from mergebot.footprint import Surveyor
from mergebot.git import Git
from mergebot.git.repository import read_objects
from mergebot.planning.rule import footprint


class Special(NamedTuple):
    mode: str
    content: str


link = partial(Special, "120000")
executable = partial(Special, "100755")


def submodule(commit):
    return Special("160000", f"{commit:040x}")


def manifest(name, *needs):
    return json.dumps({"name": name, "version": "1.0.0", "dependencies": dict.fromkeys(needs, "*")})


def project(name, *needs):
    return f'[project]\nname = "{name}"\ndependencies = {list(needs)}'


def crate(name, rest=""):
    return f'[package]\nname = "{name}"\n{rest}'


def uses(*paths):
    return "jobs:\n  test:\n    steps:\n" + "".join(f"      - uses: {path}\n" for path in paths)


class Repo:
    def __init__(self, folder, object_format="sha1"):
        self.git = Git(folder)
        self.git.run("init", "--bare", "--quiet", "--template=", f"--object-format={object_format}")
        self.surveyor = self.new_surveyor()
        self._serial = count()

    def close(self):
        self.git.close()

    def new_surveyor(self, **how):
        return Surveyor(self.git.read_object, partial(read_objects, self.git), **how)

    def trees(self, *trees):
        """The id of each tree. A path whose content is None is left out."""
        branch, stream = f"refs/heads/b{next(self._serial)}", []
        for files in trees:
            stream.append(f"commit {branch}\ncommitter A <a@example.com> 0 +0000\ndata 0\ndeleteall\n".encode())
            stream += (_file_command(path, content) for path, content in files.items() if content is not None)
        self.git.run("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", stdin=b"".join(stream))
        return [self.git.commit(f"{branch}~{back}").tree for back in reversed(range(len(trees)))]

    def survey(self, files, config, required=()):
        return self.surveyor.survey(*self.trees(files), read_config(config.encode()), required)

    def layout(self, files, config=""):
        return self.surveyor.layout(*self.trees(files), read_config(config.encode()))

    def affected(self, files, config, edit):
        """The jobs whose digests an edit changes."""
        trees = self.trees(files, files | edit)
        return set(footprint(*(self.surveyor.survey(tree, read_config(config.encode())) for tree in trees)))


def _file_command(path, content):
    mode, text = content if isinstance(content, Special) else ("100644", content)
    quoted = "".join(f"\\{byte:03o}" for byte in path.encode(errors="surrogateescape"))
    if mode == "160000":
        return f'M {mode} {text} "{quoted}"\n'.encode()
    data = text.encode(errors="surrogateescape")
    return f'M {mode} inline "{quoted}"\ndata {len(data)}\n'.encode() + data + b"\n"
