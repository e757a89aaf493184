"""A damaged object is never an absent one, and the account's own settings never reach git."""

import secrets
import shutil
import zlib
from contextlib import closing

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.git import Git, GitError, TooMuch
from mergebot.git.base_config import BaseConfig
from mergebot.git.repository import read_objects
from mergebot.git.trees import read_workflows
from mergebot.github import Unavailable
from mergebot.planning.model import Conflict
from tests.world.git import commit, git
from tests.world.world import CONFIG

WORKFLOW = ".github/workflows/ci.yml"
LINES = "".join(f"{number}\n" for number in range(20))
HARMS = {
    "missing": lambda _: None,
    "empty": lambda _: b"",
    "cut short": lambda stored: stored[: len(stored) // 2],
    "altered": lambda stored: zlib.compress(zlib.decompress(stored)[:-2] + b"?\n"),
}


def damage(repository, name, harm):
    oid = git(repository, "rev-parse", name)
    file = repository / "objects" / oid[:2] / oid[2:]
    left = HARMS[harm](file.read_bytes())
    file.unlink()
    if left is not None:
        file.write_bytes(left)


@pytest.fixture
def repository(tmp_path):
    """root - fork - ours, and fork - middle - theirs. `clash` conflicts with `ours`."""
    folder = tmp_path / "repository.git"
    git(tmp_path, "init", "--quiet", "--bare", "--template=", folder)
    made = {None: None}
    for at, (name, parent, files) in enumerate(
        [
            ("root", None, {CONFIG: "jobs: {unit: {}}", WORKFLOW: "on: push"}),
            ("fork", "root", {"list": LINES}),
            ("ours", "fork", {"list": f"first\n{LINES}"}),
            ("middle", "fork", {"other": "other"}),
            ("theirs", "middle", {"list": f"{LINES}last\n"}),
            ("clash", "fork", {"list": f"another\n{LINES}"}),
        ]
    ):
        made[name] = commit(folder, made[parent], files, name, 1000 + at)
        git(folder, "branch", name, made[name])
    git(folder, "symbolic-ref", "HEAD", "refs/heads/ours")
    return folder


def questions(repository):
    fork, config = (git(repository, "rev-parse", name) for name in ("fork", f"ours:{CONFIG}"))
    return {
        "config": lambda one: BaseConfig(one, "ours").config,
        "workflows": lambda one: read_workflows(one, "ours"),
        "bulk": lambda one: list(read_objects(one, [config])),
        "head": lambda one: one.find("HEAD^{commit}"),
        "ancestor": lambda one: one.is_ancestor("root", of="theirs"),
        "contains": lambda one: one.contains("theirs", fork),
        "bases": lambda one: one.merge_bases("ours", "theirs"),
        "walk": lambda one: one.walk("ours", ["theirs"]),
        "merge": lambda one: one.merge("ours", "theirs"),
    }


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "name", [f"ours:{CONFIG}", "ours:.github", "ours", "fork", "middle", "fork^{tree}", "fork:list", "theirs:list"]
)
def test_every_question_gets_the_right_answer_or_an_error(repository, name, harm):
    asked, failed = questions(repository), []
    with closing(Git(repository)) as whole:
        right = {question: ask(whole) for question, ask in asked.items()}

    damage(repository, name, harm)

    with closing(Git(repository)) as damaged:
        for question, ask in asked.items():
            try:
                assert ask(damaged) == right[question], question
            except GitError:
                failed.append(question)
    assert failed or harm == "altered"  # the end of a commit's message bears on no answer


@pytest.mark.parametrize("path", ["nothing", ".github", ".github/nothing", "list/inside", "nothing/inside"])
def test_a_file_that_is_not_there_is_absent(repository, path):
    with closing(Git(repository)) as whole:
        assert whole.read_file("ours", path) is None


@pytest.mark.parametrize("variable", ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_PARAMETERS"])
def test_the_accounts_settings_do_not_resolve_a_conflict(repository, tmp_path, monkeypatch, variable):
    for file in (".config/git/attributes", "git/attributes", ".gitattributes"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("* merge=union\n")
    for file in (".gitconfig", "git/config"):
        (tmp_path / file).write_text("[merge]\ndefault = union\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv(variable, "'merge.default=union'" if variable.startswith("GIT") else str(tmp_path))

    with closing(Git(repository)) as one:
        assert one.merge("ours", "clash") == Conflict(("list",))


def test_replacements_and_grafts_do_not_change_history(repository):
    git(repository, "config", "core.useReplaceRefs", "true")
    (repository / "info").mkdir()
    (repository / "info/grafts").write_text(git(repository, "rev-parse", "middle") + "\n")
    git(repository, "replace", "theirs", "root")

    with closing(Git(repository)) as one:
        assert one.is_ancestor("fork", of="theirs")


def test_git_inherits_proxies_and_authorities_and_no_secrets(tmp_path, monkeypatch):
    kept = dict.fromkeys(["https_proxy", "HTTPS_PROXY", "no_proxy", "GIT_SSL_CAINFO", "SSL_CERT_FILE"], "set")
    for name in [*kept, "MERGEBOT_WEBHOOK_SECRET", "PGPASSWORD", "SSH_ASKPASS", "GIT_ATTR_SOURCE", "LANGUAGE"]:
        monkeypatch.setenv(name, "set")

    assert {name: value for name, value in Git(tmp_path).environment().items() if value == "set"} == kept


def mirror_of(world):
    [mirror] = (world.settings.data_dir / "mirrors").glob("*.git")
    return mirror


@pytest.mark.parametrize("harm", ["empty", pytest.param("missing", marks=pytest.mark.slow)])
def test_a_damaged_config_still_stops_a_change_that_fails_its_job(world, harm):
    [broken] = world.queue("Broken")
    damage(mirror_of(world), f"{world.tip()}:{CONFIG}", harm)

    world.restart_bot()
    assert broken.status == "Queued"
    world.wait(seconds=5)
    world.ci.fail([broken])

    assert (world.landed_on(), broken.status) == ([], "Removed from the queue")


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("part", ["", "^{tree}", ":work-0.txt"])
@pytest.mark.parametrize("after_a_failure", [False, True])
def test_a_change_whose_objects_are_damaged_lands_all_the_same(world, part, harm, after_a_failure):
    [change] = world.queue("Change")
    damage(mirror_of(world), change.head + part, harm)
    if after_a_failure:
        with world.bot.database.begin() as connection:
            connection.exec_driver_sql("UPDATE queue SET failures = 1")

    world.push({"meanwhile.txt": "meanwhile"})
    for _ in range(3):
        world.wait(minutes=1)
    world.ci.succeed([change])
    for _ in range(3):
        world.wait(minutes=1)

    assert (change.status, change.comments) == ("Landed", [])


@pytest.mark.parametrize("command", [["footprint", "fork", "ours"], ["replay"]])
def test_a_command_names_the_object_that_it_cannot_read(repository, command):
    oid = git(repository, "rev-parse", f"ours:{CONFIG}")
    damage(repository, oid, "empty")

    done = CliRunner().invoke(main, [*command, "--repo", str(repository)])

    assert (done.exit_code, oid in done.output) == (2, True), done.output


@pytest.mark.slow
def test_a_config_that_the_api_cannot_find_yet_is_not_remembered_as_absent(world):
    world.age_the_token()
    with world.bot.database.connect() as connection:
        [known] = connection.exec_driver_sql("SELECT installation, id FROM repository").all()

    with world.bot.app.repo(*known, "acme/shop", "main") as repo:
        assert repo.file(world.tip(), "nothing") is None
        with pytest.raises(Unavailable):
            repo.file("1" * 40, CONFIG)


def test_bad_bytes_in_the_mirrors_name_stop_nothing(world):
    [change] = world.queue("Change")
    (mirror_of(world) / "generation").write_bytes(b"\xff\0\xfe")

    world.ci.succeed([change])

    assert change.status == "Landed"


@pytest.mark.slow
def test_a_timeout_keeps_the_mirror(world, monkeypatch):
    [change] = world.queue("Change")
    name = (mirror_of(world) / "generation").read_text()
    monkeypatch.setattr("mergebot.git.mirror._FETCH_TIMEOUT", 1e-6)
    world.ci.succeed([change])
    assert change.status == "Queued"

    monkeypatch.undo()
    world.wait(minutes=1)

    assert (change.status, (mirror_of(world) / "generation").read_text()) == ("Landed", name)


@pytest.mark.slow
@pytest.mark.parametrize("small_files", [2, 120], ids=["loose objects", "a pack"])
def test_a_pull_request_too_large_for_the_disk_waits_alone_and_leaves_nothing(world, monkeypatch, small_files):
    shim, fetches = world.directory / "bin/git", world.directory / "fetches"
    shim.parent.mkdir()
    limit = f"echo >> {fetches}; trap '' XFSZ; ulimit -f 100"
    shim.write_text(f'#!/bin/sh\ncase "$*" in fetch*--stdin) {limit};; esac\nexec {shutil.which("git")} "$@"\n')
    shim.chmod(0o755)
    noise = {f"noise-{one}": secrets.token_hex(20_000 if one < 2 else 4) for one in range(small_files)}
    large = world.open_pull_request("Large", noise | {"z": secrets.token_hex(200_000)})
    [ahead], behind = world.queue("Ahead"), world.open_pull_request("Behind")
    name = (mirror_of(world) / "generation").read_text()
    monkeypatch.setenv("PATH", str(shim.parent), prepend=":")

    world.enqueue(large, behind)
    world.sweep()

    assert (large.status, "File too large" in large.summary) == ("Waiting", True)
    assert world.ci.running() == [[ahead], [ahead, behind]]
    assert max(file.stat().st_size for file in mirror_of(world).glob("objects/*/*")) < 10_000
    assert (fetches.read_text(), (mirror_of(world) / "generation").read_text()) == ("\n\n", name)


@pytest.mark.slow
def test_nobody_is_blamed_for_a_disk_that_is_full(world, monkeypatch):
    def no_room(*_):
        raise TooMuch("No space left on device")

    [change] = world.queue("Change")
    monkeypatch.setattr("mergebot.git.mirror._LEAST_ROOM", 2**70)
    monkeypatch.setattr(Git, "merge", no_room)
    world.push({"meanwhile.txt": "meanwhile"})
    world.wait(minutes=1)
    assert change.status == "Queued"

    monkeypatch.undo()
    world.wait(minutes=1)
    assert world.ci.running() == [[change]]
