"""The routes of `mergebot serve`."""

from collections.abc import Callable
from functools import partial

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mergebot.engine import Bot
from mergebot.github import verify_signature
from mergebot.web import api
from mergebot.web.dashboard import add_dashboard
from mergebot.web.probes import probes
from webhooks import Inbox, ingress


class _WebhooksFirst(FastAPI):
    """Takes webhooks straight to their route. They come by the thousand, and have no use for any middleware."""

    def __init__(self, webhook: Route) -> None:
        super().__init__(title="mergebot", openapi_url=None)
        self._webhook = webhook
        self.routes.append(webhook)  # for near misses: another method, or a trailing slash

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"] == self._webhook.path:
            await self._webhook.app(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


def create_app(bot: Bot, wake: Callable[[], None]) -> FastAPI:
    verify = partial(verify_signature, bot.settings.webhook_secret.get_secret_value())
    app = _WebhooksFirst(ingress(Inbox(bot.database, clock=bot.clock), verify=verify, wake=wake))
    app.include_router(probes(bot.database, bot.clock, bot.settings.data_dir))
    app.mount(api.PREFIX, api.create_api(bot, wake))

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    add_dashboard(app, bot, wake)
    return app
