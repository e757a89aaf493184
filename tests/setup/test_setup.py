import json
import stat
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from fastapi.responses import PlainTextResponse
from fastapi.testclient import TestClient

from mergebot.cli import main, serve
from mergebot.settings import Settings, SettingsError, SiteSettings, api_address, web_address
from mergebot.testing.sandbox import Sandbox
from mergebot.testing.sandbox.hub import APP_PERMISSIONS
from mergebot.web.setup import Setup
from tests.acceptance.shell import git
from tests.setup.browser import Browser, Page

HERE = "http://127.0.0.1:8000"


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Set-up in this process, beside an Enterprise server that has no App."""
    monkeypatch.setenv("MERGEBOT_DATA_DIR", str(tmp_path / "data"))
    new = SimpleNamespace(started=[], data=tmp_path / "data")

    def start():
        new.started.append(Settings.from_environment())
        return PlainTextResponse("The bot")

    def restart():
        new.setup = Setup(SiteSettings(), start)
        new.link = new.setup.link(HERE)

    async def latest(*call):
        await new.setup(*call)

    restart()
    new.restart, in_process = restart, {HERE: TestClient(latest)._transport}
    with (
        Sandbox(tmp_path / "github", app="absent", api_prefix="/api/v3") as new.github,
        Browser(in_process) as new.browser,
        Browser(in_process) as new.other,
    ):
        new.server = new.github.api_url.removesuffix("/api/v3")
        yield new


def test_a_clone_around_the_data_folder_does_not_pick_up_the_apps_secrets(new):
    new.browser.get(new.browser.create_app(new.link, server=new.server))
    git(new.data.parent, "init", "--quiet")

    assert list(new.data.glob("*.pem"))
    assert git(new.data, "status", "--short", ".") == ""


@pytest.mark.parametrize("command", ["doctor acme/shop", "ruleset"])
def test_a_command_that_finds_no_app_says_where_it_looked(tmp_path, command):
    result = CliRunner().invoke(main, command, env={"MERGEBOT_DATA_DIR": str(tmp_path)})

    assert result.exit_code == 2
    assert f"there is no GitHub App in {tmp_path}. Set MERGEBOT_DATA_DIR" in result.output


def test_the_link_works_once_and_nothing_works_without_it(new):
    for address in ("/setup", "/setup?token=", "/setup?token=wröng", "/setup/callback?code=1&state=1"):
        assert new.browser.get(HERE + address).status_code == 403
    form = new.browser.get(new.link)
    assert (form.status_code, form.url) == (200, f"{HERE}/setup")
    assert new.browser.submit(form, csrf="").status_code == 403
    assert new.browser.submit(form, organization="a" * 5000).status_code == 413

    new.browser.cookies.clear()

    assert new.browser.get(new.link).status_code == 403
    assert new.browser.get(f"{HERE}/setup?token=").status_code == 403
    assert new.browser.submit(form).status_code == 403


def test_the_manifest_asks_for_a_webhook_only_with_a_public_address(new):
    form = new.browser.get(new.link)

    laptop = Page(new.browser.submit(form))
    server = Page(new.browser.submit(form, organization="acme", public_url=f"{new.server.upper()}/"))

    assert str(laptop.action).startswith("https://github.com/settings/apps/new?state=")
    assert str(server.action).startswith("https://github.com/organizations/acme/settings/apps/new?state=")
    polling, hooked = (json.loads(page.fields["manifest"]) for page in (laptop, server))
    assert not {"hook_attributes", "default_events"} & polling.keys()
    assert polling["callback_urls"] == [f"{HERE}/auth/callback"]
    assert hooked["hook_attributes"]["url"] == f"{new.server}/webhook"
    assert hooked["callback_urls"] == [f"{new.server}/auth/callback", f"{HERE}/auth/callback"]
    assert (hooked["setup_url"], "Something else answers" in server.response.text) == (f"{HERE}/", True)
    assert {"issue_comment", "check_run"} <= set(hooked["default_events"])
    assert (hooked["default_permissions"], hooked["public"]) == (APP_PERMISSIONS, False)


@pytest.mark.parametrize("field", ["organization", "server", "public_url"])
def test_a_wrong_answer_is_explained_and_stays_text(new, field):
    answer = new.browser.submit(new.browser.get(new.link), **{field: '"><b>x'})

    assert answer.status_code == 400
    assert Page(answer).fields[field] == '"><b>x'
    assert "<b>" not in answer.text


def test_an_answer_with_another_state_or_code_creates_nothing(new):
    callback = httpx.URL(new.browser.create_app(new.link, server=new.server))

    for part, status in (("state", 400), ("code", 502)):
        answer = new.browser.get(callback.copy_set_param(part, "other"))
        assert (answer.status_code, "delete it" in answer.text) == (status, True)
    assert not new.started
    assert not list(new.data.glob("github-app*"))
    assert new.browser.get(callback).status_code == 200


def test_a_restart_loses_nothing_and_lets_nobody_else_in(new):
    callback, used = new.browser.create_app(new.link, server=new.server), new.link
    assert stat.S_IMODE((new.data / "setup.json").stat().st_mode) == 0o600

    new.restart()

    for address in (used, callback, f"{HERE}/setup/confirm?{httpx.URL(callback).query.decode()}"):
        answer = new.other.get(address)
        assert (answer.status_code, new.server in answer.text) == (403, False)
    assert Page(new.browser.get(new.link)).fields["server"] == new.server
    assert new.browser.get(callback).text == "The bot"
    assert sorted(path.suffix for path in new.data.iterdir()) == ["", ".json", ".pem"]


def test_a_new_link_shuts_out_the_browser_that_had_the_old_one(new):
    callback = new.other.create_app(new.link, server=new.server)
    new.restart()

    form = new.browser.get(new.link)

    assert (Page(form).fields["server"], "already created an App" in form.text) == ("", True)
    assert [one.get(callback).status_code for one in (new.other, new.browser)] == [403, 400]
    assert not new.started


def test_a_full_disk_does_not_lose_the_credentials_that_github_gives_once(new, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    callback = new.browser.create_app(new.link, server=new.server, organization="")
    with monkeypatch.context() as disk:
        disk.setattr("os.fsync", full)
        assert "No space left" in new.browser.get(callback).text
    assert not list(new.data.glob("github-app*"))

    assert new.browser.get(callback).status_code == 200
    assert [settings.allowed_accounts for settings in new.started] == [("acme-admin",)]


def test_the_saved_app_is_used_where_no_variable_says_otherwise(new, monkeypatch):
    new.browser.get(new.browser.create_app(new.link, server=new.server, public_url=HERE))
    [saved] = new.started
    assert (saved.github_api_url, saved.public_url) == (new.github.api_url, HERE)
    assert saved.webhook_secret.get_secret_value() == new.github.webhooks.secret
    assert (saved.allowed_accounts, saved.needs_setup) == (("acme",), False)

    monkeypatch.setenv("MERGEBOT_ALLOWED_ACCOUNTS", "*")
    assert Settings.from_environment().allowed_accounts == ("*",)

    monkeypatch.setenv("MERGEBOT_APP_ID", "7")
    with pytest.raises(SettingsError, match="MERGEBOT_PRIVATE_KEY_FILE: Field required"):
        Settings.from_environment()


@pytest.mark.parametrize(
    ("variables", "saved", "complaint"),
    [
        ({"MERGEBOT_APP_ID": "7"}, None, "MERGEBOT_PRIVATE_KEY_FILE: Field required"),
        ({"MERGEBOT_CLIENT_SECRET": "hunter2"}, None, "MERGEBOT_APP_ID: Field required"),
        ({"MERGEBOT_PUBLIC_URL": "bot.example.com"}, None, "MERGEBOT_PUBLIC_URL"),
        ({"MERGEBOT_ALLOWED_ACCOUNTS": ","}, None, "MERGEBOT_ALLOWED_ACCOUNTS"),
        ({}, '{"client_secret": "hunter2"', "github-app.json is damaged"),
    ],
)
def test_half_an_app_or_a_wrong_setting_is_an_error_and_no_set_up(tmp_path, monkeypatch, variables, saved, complaint):
    monkeypatch.setattr(serve, "_begin", lambda: None)
    if saved:
        (tmp_path / "github-app.json").write_text(saved)

    result = CliRunner().invoke(main, ["serve", "--port=0"], env={"MERGEBOT_DATA_DIR": str(tmp_path)} | variables)

    assert result.exit_code == 2
    assert complaint in result.output
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("web", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://api.example.com:8443", "https://api.example.com:8443/api/v3"),
    ],
)
def test_each_kind_of_github_has_its_two_addresses(web, api):
    assert (api_address(web), web_address(api)) == (api, web)
