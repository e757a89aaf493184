import pytest

CORE = {"core/go.mod": 'module "acme.test/core" // the core\n\ngo 1.23\n'}


@pytest.mark.parametrize(
    "directive",
    [
        "require acme.test/core v1.0.0",
        "require (\n\tacme.test/core v1.0.0 // indirect\n\tgolang.org/x/net v0.1.0\n)",
        "replace elsewhere.test/core v1.0.0 => ../core",
        "replace (\n\telsewhere.test/core => acme.test/core v1.0.0\n)",
    ],
)
def test_requiring_or_replacing_with_a_sibling_is_an_edge(survey, directive):
    packages = survey({**CORE, "api/go.mod": f"module acme.test/api\n{directive}\n"})

    assert packages["api"].needs == {"core"}
    assert not packages.in_doubt


def test_go_work_joins_modules_and_replaces_for_all_of_them(survey):
    work = "use (\n\t./api\n)\nreplace elsewhere.test/core => ./core"
    packages = survey({**CORE, "go.work": work, "api/go.mod": "module api", "api/testdata/go.mod": "module x"})

    assert {folder: package.workspace for folder, package in packages.items()} == {"api": "", "core": None}
    assert packages.found.root_reads == {"": {"core"}}
