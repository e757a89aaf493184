"""The kinds of package that a config has to ask for, judged by the jobs that an edit runs."""

import pytest

from mergebot.config import read_config
from mergebot.config.values import KINDS
from mergebot.footprint.ecosystems import ECOSYSTEMS


def config(*kinds):
    return f"discover: [{', '.join(kinds)}]\nignore: ['**.md']\njobs: {{'{{package}}': {{each: package}}}}"


def go(*imports, rest=""):
    return (
        "//go:build rare\n\npackage p\nimport (\n" + "".join(f'_ "m/{one}" // (x)\n' for one in imports) + f")\n{rest}"
    )


def pom(name, rest="", parent="root"):
    above = f"<parent><groupId>g</groupId><artifactId>{parent}</artifactId><version>1</version></parent>"
    own = above if parent else "<groupId>g</groupId><version>1</version>"
    model = "<modelVersion>4.0.0</modelVersion>"
    return f'<project xmlns="http://maven.apache.org/POM/4.0.0">{model}{own}<artifactId>{name}</artifactId>{rest}</project>'


def needs(name, rest=""):
    coordinates = f"<groupId>${{project.groupId}}</groupId><artifactId>{name}</artifactId>"
    return f"<dependencies><dependency>{coordinates}{rest}</dependency></dependencies>"


def modules(*names):
    return "<modules>" + "".join(f"<module>{name}</module>" for name in names) + "</modules>"


GO = {
    "go.mod": "module m",
    "main.go": go("cart"),
    "cart/cart.go": go("money", rest="//go:embed help.md\nvar help string"),
    "cart/help.md": "",
    "cart/tax/tax.go": go(),
    "money/money.go": go(rest='// import "m/fake"'),
    "money/money_test.go": go("fake", rest='var path = filepath.Join("..", "cart", "tax", "rates.json")'),
    "fake/fake.go": go(),
    "tool/go.mod": "module m/tool",
    "tool/tool.go": go("fake"),
    "tool/sub/sub.go": go(),
}
ALL_GO = "m m/cart m/cart/tax m/money m/fake m/tool m/tool/sub"


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("main.go", "m"),
        ("money/money.go", "m/money m/cart m"),
        ("money/money_test.go", "m/money"),
        ("money/testdata/case/a.go", "m/money"),
        ("money/tables/a.csv", "m/money m/cart m"),
        ("fake/fake.go", "m/fake m/money m/tool"),
        ("cart/cart.go", "m/cart m"),
        ("cart/help.md", "m/cart m"),
        ("cart/notes.md", ""),
        ("cart/tax/rates.json", "m/cart/tax m/money"),
        ("cart/new/new.go", "m/cart/new"),
        ("tool/tool.go", "m/tool"),
        ("go.sum", ALL_GO),
        ("vendor/x/x.go", ALL_GO),
    ],
)
def test_go_packages(repo, path, jobs):
    edit = {path: GO.get(path, "package p") + "\n// edited"}
    assert repo.affected(GO, config("go", "go-packages"), edit) == set(jobs.split())


def test_a_new_import_is_seen_and_a_deleted_package_runs_its_importers(repo):
    files = GO | {"cart/tax/tax.go": go("fake")}
    assert "m/cart/tax" in repo.affected(files, config("go-packages"), {"fake/fake.go": go(rest="//")})
    assert "m/cart/tax" in repo.affected(files, config("go-packages"), {"fake/fake.go": None})


MAVEN = {
    "pom.xml": pom(
        "root",
        modules("libs", "app", "old", "bom", "rules")
        + f"<profiles><profile>{modules('its')}</profile></profiles><properties><lib>core</lib></properties>"
        + f"<dependencyManagement>{needs('app', '<version>1</version>')}</dependencyManagement>",
        parent="",
    ),
    "libs/pom.xml": pom(
        "libs",
        modules("core", "kit")
        + f"<build><plugins><plugin><artifactId>x</artifactId>{needs('rules')}</plugin></plugins></build>",
    ),
    "libs/core/pom.xml": pom("core", needs("kit", "<scope>test</scope>"), "libs"),
    "libs/kit/pom.xml": pom("kit", "", "libs"),
    "app/pom.xml": pom(
        "app", needs("${lib}") + f"<dependencyManagement>{needs('bom', '<scope>import</scope>')}</dependencyManagement>"
    ),
    "old/pom.xml": pom(
        "old", needs("core", "<version>0.9</version>") + "<build><x>${project.basedir}/../bom/a.xsd</x></build>"
    ),
    "its/pom.xml": pom("its", needs("app", "<type>test-jar</type>")),
    "its/src/it/case/pom.xml": "<broken",
    "bom/pom.xml": pom("bom"),
    "rules/pom.xml": pom("rules"),
}


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("libs/core/src/main/A.java", "core app its"),
        ("libs/core/src/test/A.java", "core"),
        ("libs/kit/src/main/A.java", "kit core"),
        ("app/src/test/A.java", "app its"),
        ("libs/pom.xml", "libs core kit app its"),
        ("rules/src/main/rules.xml", "rules libs core kit app its"),
        ("bom/a.xsd", "bom app its old"),
        ("its/src/it/case/pom.xml", "its"),
        (".mvn/jvm.config", "libs core kit app old its bom rules"),
    ],
)
def test_maven(repo, path, jobs):
    edit = {path: MAVEN.get(path, "") + "\n"}
    assert repo.affected(MAVEN, config("maven"), edit) == {f"g:{name}" for name in jobs.split()}


GRADLE = {
    "settings.gradle": """
        includeBuild 'logic'
        include 'app', ':libs:http-core',
            'old'
        if (slow) { include(":checks", ":docs") }
        // include 'gone'
        project(':old').name = 'legacy'
        project(':checks').projectDir = file('tools/checks')
    """,
    "build.gradle": "dependencies { implementation project(':app') }",
    "src/main/Main.java": "",
    "logic/settings.gradle.kts": 'include("inner")',
    "logic/src/main/kotlin/my.checked.gradle.kts": 'dependencies { lint(project(":checks")) }',
    "gradle/docs.gradle": "tasks.docs.dependsOn ':legacy:jar'",
    "app/build.gradle.kts": 'plugins { id("my.checked") }\ndependencies { api(projects.libs.httpCore) }',
    "libs/http-core/build.gradle": "// project(':app')",
    "old/build.gradle": 'sourceSets.main.java.srcDir "$rootDir/tools/checks/shared"',
    "docs/build.gradle": "apply from: '../gradle/docs.gradle'",
    "tools/checks/build.gradle": "",
}
ALL_GRADLE = ": :app :libs:http-core :legacy :checks :docs"


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("src/main/Main.java", ":"),
        ("libs/http-core/src/A.java", ":libs:http-core :app :"),
        ("old/src/A.java", ":legacy :docs"),
        ("tools/checks/shared/A.java", ":checks :app : :legacy :docs"),
        ("logic/inner/src/main/A.kt", ALL_GRADLE),
        ("buildSrc/src/main/A.kt", ALL_GRADLE),
    ],
)
def test_gradle(repo, path, jobs):
    assert repo.affected(GRADLE, config("gradle"), {path: "edited"}) == set(jobs.split())


@pytest.mark.parametrize(
    ("edit", "job"),
    [
        ({"build.gradle": "subprojects { dependencies { api project(':docs') } }"}, ":checks"),
        ({"docs/build.gradle": "project(':checks') { version = 2 }", "docs/A.java": None}, ":checks"),
        ({"buildSrc/src/main/Plugin.kt": 'add("api", target.project(":docs"))'}, ":checks"),
        ({"tools/checks/build.gradle": 'dependencies { api project(":$name") }'}, ":checks"),
        ({"tools/checks/build.gradle": "test { environment 'ROOT', rootDir }"}, ":checks"),
        ({"build.gradle": 'sourceSets.main.java.srcDir "$rootDir/docs"'}, ":"),
        ({"fake/fake.go": "not Go"}, "m/tool"),
        ({"fake/fake_test.go": go(rest='var root = os.DirFS("..")')}, "m/fake"),
        ({"old/pom.xml": pom("old", "<build><x>${elsewhere}/../a</x></build>")}, "g:old"),
        ({"old/pom.xml": pom("old", "<properties><a>${a}.</a></properties><build><x>${a}</x></build>")}, "g:old"),
    ],
)
def test_what_is_imposed_or_cannot_be_read_widens(repo, edit, job):
    kind, files = {":": ("gradle", GRADLE), "m": ("go-packages", GO), "g": ("maven", MAVEN)}[job[0]]
    change = {"gradle": "docs/A.java", "go-packages": "cart/tax/a.txt", "maven": "rules/a.txt"}[kind]
    assert job not in repo.affected(files, config(kind), {change: "new"})
    assert job in repo.affected(files | edit, config(kind), {change: "new"})


@pytest.mark.parametrize(
    "files",
    [
        GRADLE | {"settings.gradle": "include 'app', 'old'\nfile('libs').eachDir { include it.name }"},
        GRADLE | {"settings.gradle": "include 'app', 'old'\nrootProject.children.each { it.name = 'x' }"},
        MAVEN | {"pom.xml": pom("root", modules("app", "${more}"), parent="")},
        MAVEN | {"libs/pom.xml": "<project>"},
    ],
)
def test_a_build_whose_members_are_not_all_known_has_no_packages(repo, files):
    layout = repo.layout(files, config("maven", "gradle"))
    assert not layout.packages
    assert len(layout.warnings) == 1


def test_only_the_kinds_that_are_asked_for_are_found(repo):
    assert tuple(ECOSYSTEMS) == KINDS
    assert read_config(b"discover: Go_Packages").discover == ("go-packages",)
    assert list(repo.layout(GO | MAVEN | GRADLE).packages) == ["m/tool"]
    assert not repo.layout(GO, "discover: []").packages


def test_an_edit_to_go_code_finds_the_packages_again_only_if_it_could_change_them(repo):
    first = repo.layout(GO, config("go-packages"))
    assert repo.layout(GO | {"fake/fake.go": go(rest="func F() {}")}, config("go-packages")) is first
    assert repo.layout(GO | {"fake/fake.go": go("cart")}, config("go-packages")).packages["m/fake"].needs == {"m/cart"}
