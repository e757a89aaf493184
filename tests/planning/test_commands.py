import pytest

from mergebot.planning.orders import Command, read_command


@pytest.mark.parametrize("before", ["", "\r\n", "  "])
def test_a_comment_may_begin_with_a_command(before):
    assert read_command(f"{before}/mergebot waive it is\na mirror") == Command("waive", "it is a mirror")


@pytest.mark.parametrize("before", ["    ", "\n\t", "> ", "Try "])
def test_one_that_is_shown_as_code_or_quoted_is_not_given(before):
    assert read_command(f"{before}/mergebot waive it is a mirror") is None
