import fcntl
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.acceptance.shell import MERGEBOT, commit, git, wait_until
from tests.verify.user import everything_in, places

pytestmark = pytest.mark.usefixtures("hasty")
VANDAL = "git tag -f v1 && git commit -qam more --allow-empty && git config a.b c && git reset -q --hard"


def test_a_step_finds_the_tree_as_it_is_and_cannot_harm_it(user):
    user.commit({"a": "committed", ".gitignore": "node_modules"})
    user.write({"a": "edited", "b": "untracked", "node_modules/c": "ignored"})
    before = everything_in(user.root)

    script = f"cat a b node_modules/c; echo x >> node_modules/c; {VANDAL}"
    report = user.verify(sh=script, GIT_DIR=str(user.root / ".git"), GIT_WORK_TREE=str(user.root))

    assert report.runs[0].output.startswith("editeduntrackedignored")
    assert places(report) == {"node_modules/c", "git refs"}
    assert everything_in(user.root) == before


def test_a_linked_worktree_and_its_submodule_get_repositories_of_their_own(user):
    user.commit({"a": "one"})
    library, linked = user.outside / "library", user.outside / "linked"
    git(user.outside, "init", "--quiet", "library")
    commit(library, "Start", {"b": "two"})
    git(user.root, "worktree", "add", "--quiet", "-b", "side", linked)
    git(linked, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library, "vendor")
    before = everything_in(user.outside)

    report = user.verify(sh=f"git branch --show-current; (cd vendor; echo >> b; {VANDAL}) && {VANDAL}", folder=linked)

    assert report.runs[0].output.startswith("side\n")
    assert places(report) == {"git refs", "git refs in vendor/", "vendor/b"}
    assert everything_in(user.outside) == before


def test_links_arguments_and_variables_that_name_the_tree_lead_to_the_copy(user):
    user.write({"data/a": "", "data/b": "", "data/c": "", "data/d": ""})
    (user.outside / "shared").write_text("from next door")
    for name, target in {"absolute": user.root / "data", "round": "../shop/data", "out": "../shared"}.items():
        (user.root / name).symlink_to(target)
    before = everything_in(user.root)

    script = f'cat out; echo x | tee -a absolute/a round/b {user.root}/data/c "$DATA/d"'
    report = user.verify("--output", user.root / "data/*", sh=script, DATA=str(user.root / "data"))

    assert report.runs[0].output.startswith("from next door")
    assert [output.size for output in report.runs[1].outputs] == [4, 4, 4, 4]
    assert everything_in(user.root) == before


def test_a_virtual_environments_scripts_use_the_copy(user):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user.root / ".venv"], check=True)
    script = f"#!{user.root}/.venv/bin/python\nimport sys\nprint(1, file=open(sys.prefix + '/installed', 'a'))"
    user.write({".venv/bin/install": script})
    (user.root / ".venv/bin/install").chmod(0o755)

    assert places(user.verify("--", ".venv/bin/install")) == {".venv/installed"}
    assert not (user.root / ".venv/installed").exists()


def test_a_command_runs_in_the_folder_where_it_was_typed(user):
    user.commit({"top": "one\n", "web/page": ""})
    report = user.verify("--output", "out", "--output", "../top", sh="cat ../top >> out", folder="web")
    assert places(report) == {"web/out"}


def test_an_output_outside_the_tree_is_compared_where_it_is(user):
    assert user.verify("--output", user.outside / "a.*", sh='echo a > "$OUTSIDE/a.txt"').idempotent is True
    assert user.verify("--output", user.outside / "a.txt", sh='echo a >> "$OUTSIDE/a.txt"').idempotent is False
    assert user.verify("--output", user.outside / "b.txt", sh="true").idempotent is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_steps_children_and_leaves_no_copy(user, number):
    temporary, lock = user.root / "tmp", user.outside / "lock"
    temporary.mkdir()
    command = [*MERGEBOT, "verify", "--", 'exec 9> "$OUTSIDE/lock"; flock 9; sleep 100 & touch "$OUTSIDE/up"; wait']
    with subprocess.Popen(command, cwd=user.root, env=user.environment | {"TMPDIR": str(temporary)}) as process:
        wait_until((user.outside / "up").exists)
        process.send_signal(number)

    def lock_is_free():
        with lock.open() as file, suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB) is None

    assert process.returncode == 2
    assert not list(temporary.iterdir())
    wait_until(lock_is_free)


def test_a_background_child_does_not_outlive_its_run(user):
    assert user.verify(sh='exec 9> "$OUTSIDE/lock"; flock -w 20 9 || exit 1; touch ran; sleep 100 &').idempotent is True
