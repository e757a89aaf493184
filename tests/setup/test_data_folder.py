import pytest

from mergebot.settings import StoreSettings
from tests.acceptance.shell import git


@pytest.mark.parametrize(
    ("name", "was_there", "is_hidden"),
    [("mergebot-data", False, True), ("mergebot-data", True, True), ("state", False, True), ("deploy", True, False)],
)
def test_git_does_not_see_a_folder_that_is_the_bots_own(tmp_path, name, was_there, is_hidden):
    git(tmp_path, "init", "--quiet")
    if was_there:
        (tmp_path / name).mkdir()

    StoreSettings(data_dir=tmp_path / name).make_data_dir()
    (tmp_path / name / "github-app.json").write_text("{}")

    assert (git(tmp_path, "status", "--short") == "") is is_hidden
