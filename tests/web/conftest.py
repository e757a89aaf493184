import socket
import threading

import pytest
import uvicorn

from tests import services
from tests.web.chromium import chromium
from tests.web.visitor import Visitor
from tests.world import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as world:
        yield world


@pytest.fixture(scope="module")
def browser():
    if not services.WANTED:
        pytest.skip("needs Chromium: run `make test-services`")
    with chromium() as browser:
        yield browser


@pytest.fixture
def tabs(browser):
    """One person's browser. No page in it may break its content security policy, or throw."""
    complaints = []
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda thrown: complaints.append(thrown.error))
        context.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))
        yield context
    assert complaints == []


@pytest.fixture
def address(world):
    """Of the world's dashboard, on a real port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(Visitor(world).app, log_config=None, access_log=False))
        port, thread = listener.getsockname()[1], threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{port}"
        server.should_exit = True
        thread.join()
