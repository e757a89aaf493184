"""The action's script and `mergebot plan` read the same plan."""

import pytest

TWO_JOBS = {"test (api)": "api", "lint": None}


def test_a_build_runs_only_what_it_asks_for(checkout):
    checkout.build({"test (api)": "api", "types api": "api", "test (web)": "web", "lint": None})

    assert checkout.plan() == (["lint", "test (api)", "test (web)", "types api"], ["api", "web"])


@pytest.mark.parametrize(
    "ref",
    [
        "refs/pull/7/merge",
        "refs/heads/main",
        "refs/heads/feature/5f2c9a",
        "refs/heads/mergebot-fan/5f2c9a",
        "refs/tags/mergebot/main/5f2c9a",
        "refs/heads/mergebot/main/another-build",
    ],
)
def test_a_message_cannot_switch_tests_off_anywhere_but_on_its_own_build(checkout, ref):
    checkout.build(TWO_JOBS)

    assert checkout.plan(ref) is None


def test_a_commit_that_quotes_a_plan_has_none(checkout):
    checkout.commit('Fix the footer\n\nmergebot build 5f2c9a\n\nMergebot-Job: "lint"')

    assert checkout.plan() is None


def test_a_build_that_names_no_job_runs_everything(checkout):
    checkout.build({})

    assert checkout.plan() is None


@pytest.mark.parametrize("trailer", ["Job: test", 'Job: "a", "b"', 'Job:"a"', r'Package: "\x"', 'Package: "a\tb"'])
def test_a_damaged_plan_runs_everything(checkout, trailer):
    checkout.build(TWO_JOBS, then=f"\nMergebot-{trailer}")

    assert checkout.plan() is None
    assert "::warning" in checkout.action().log


def test_odd_names_stay_text(checkout):
    names = sorted(
        ["[skip ci]", "$(touch ran)", "`touch ran`", "a\nany=false", 'a", "b', "it's\\n\\", "%s *", "-n", "é\u2028日本"]
    )
    checkout.build({name: name for name in names})

    assert checkout.plan() == (names, names)
    assert not (checkout.folder / "ran").exists()


def test_a_detached_checkout_of_depth_one_is_enough(checkout):
    checkout.commit("Begin")
    checkout.build(TWO_JOBS)
    checkout.git("clone", "--depth", "1", checkout.folder.as_uri(), "shallow")
    checkout.git("-C", "shallow", "checkout", "--detach")
    checkout.commit("Move on")

    assert checkout.action(path="shallow").outputs["packages"] == ["api"]
    assert checkout.command("--repo", f"{checkout.folder}/shallow", "--job", "docs").exit_code == 0
    skipped = checkout.command("--repo", f"{checkout.folder}/shallow", "--job", "docs", GITHUB_REF=checkout.build_ref)
    assert skipped.exit_code == 1
