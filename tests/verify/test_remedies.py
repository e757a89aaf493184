import pytest

from mergebot.verification.model import Cause, Question, finding
from mergebot.verification.remedies import advised

SIGNS = ("prefix-map", "trimpath", "RUSTFLAGS", "SOURCE_DATE_EPOCH", "mkdir -p", "ignore_changes", "sphinx-build -d")


@pytest.mark.parametrize(
    ("cause", "where", "context", "advice"),
    [
        ("embedded_path", "_build/.doctrees/index.doctree", "make html", "sphinx-build -d"),
        ("embedded_path", "site/index.html", "gcc -o tool tool.c; ./tool", "relative"),
        ("embedded_path", "app", "gcc -g -o app main.c", "prefix-map"),
        ("embedded_path", "app", "go build -o app", "trimpath"),
        ("embedded_path", "target/debug/app", "cargo build", "RUSTFLAGS"),
        ("timestamp", "terraform.tfstate", "./deploy.sh", "ignore_changes"),
        ("timestamp", "motd", "tofu apply", "ignore_changes"),
        ("timestamp", "stamp", "./build.sh", "from the commit"),
        ("exit_status", "exit status", "FAILED test_cart.py::test_total", "A test fails"),
        ("exit_status", "exit status", "mkdir: cannot create directory 'a': File exists", "mkdir -p"),
        ("exit_status", "exit status", "./deploy.sh", "output says why"),
        ("repeated_create", "POST $AWS_ENDPOINT_URL/ (RunInstances)", "./deploy.sh", "ClientToken"),
    ],
)
def test_a_remedy_is_for_the_tool_at_hand_or_for_none(cause, where, context, advice):
    remedy = advised(finding(Question.IDEMPOTENT, Cause(cause), where, ""), context).remedy

    assert advice in remedy
    assert all(sign == advice for sign in SIGNS if sign in remedy)
