"""The reference pages are what the code gives."""

import pytest

from docs.generate import names, path_of, render


@pytest.mark.parametrize("name", names())
def test_a_generated_page_is_up_to_date(name):
    assert path_of(name).read_text(encoding="utf-8") == render(name), "run `make docs`"
