"""What the sandbox does without starting a git process is what git would have done."""

from contextlib import closing

import pytest

from mergebot.testing.sandbox import Sandbox
from mergebot.testing.sandbox.bare import EMPTY_TREE, ZERO, BareRepository, GitFailed, Person, git

USUAL = ("peel", "symrefs", "unborn")


def ls_refs(*arguments):
    def packets(*lines):
        return "".join(f"{len(line) + 5:04x}{line}\n" for line in lines)

    opening = packets("command=ls-refs", "agent=git/2.39.5", "object-format=sha1")
    return f"{opening}0001{packets(*arguments)}0000".encode()


def assert_lists_as_git_does(sandbox, http, request):
    answer = http.post(sandbox.git_url + "/git-upload-pack", content=request, headers={"Git-Protocol": "version=2"})
    path = sandbox.repo_path("acme/shop")
    assert answer.content == git(path, "upload-pack", "--stateless-rpc", ".", stdin=request, protocol="version=2")


def test_refs_are_listed_as_git_lists_them(shop, http):
    shop.open_pull("fix")
    shop.git("tag", "--annotate", "--message=One", "v1", shop.root)
    shop.git(
        "push", shop.url(), "v1", *(f"{shop.root}:refs/{name}" for name in ("tags/light", "heads/a-b", "heads/a/b"))
    )

    for prefixes in [(), ("HEAD",), ("H", "refs/tags/"), ("refs/heads/a", "refs/heads/"), ("refs/pull/",), ("none",)]:
        for arguments in (USUAL, ("peel",), ()):
            request = ls_refs(*arguments, *(f"ref-prefix {prefix}" for prefix in prefixes))
            assert_lists_as_git_does(shop.sandbox, http, request)


def test_an_empty_repository_is_listed_as_git_lists_it(tmp_path, http):
    with Sandbox(tmp_path) as sandbox:
        assert_lists_as_git_does(sandbox, http, ls_refs(*USUAL))


def test_refs_move_all_or_none_and_again_after_a_failure(tmp_path):
    with closing(BareRepository(tmp_path / "bare.git")) as bare:
        ada = Person("Ada", "ada@example.com", 0)
        sha = bare.objects.write_commit(EMPTY_TREE, [], ada, ada, "First")
        bare.update({"refs/heads/a/b": sha})

        for bad in ({"refs/heads/a": sha}, {"refs/heads/c": "1" * 40}):
            with pytest.raises(GitFailed):
                bare.update({"refs/heads/good": sha} | bad)
        bare.update({"refs/heads/a/b": ZERO})
        bare.update({"refs/heads/a": sha})

        assert git(bare.path, "for-each-ref", "--format=%(refname)").decode().split() == ["refs/heads/a"]
        assert bare.refs == {"refs/heads/a": sha}
