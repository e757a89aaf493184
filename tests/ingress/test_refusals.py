import socket

import pytest

LIMIT = 25 * 2**20
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


REFUSALS = {
    "no signature": (b"{}", {"X-Hub-Signature-256": None}, 401, "is missing"),
    "another algorithm": (b"{}", {"X-Hub-Signature-256": "sha1=" + "0" * 40}, 401, "64 lower-case hex digits"),
    "signature not ASCII": (b"{}", {"X-Hub-Signature-256": b"sha256=" + b"\xe9" * 64}, 401, "hex digits"),
    "wrong signature": (b"{}", {"X-Hub-Signature-256": "sha256=" + "0" * 64}, 401, "does not match"),
    "forged is not parsed": (b"{", {"X-Hub-Signature-256": "sha256=" + "0" * 64}, 401, "does not match"),
    "forged and large": (b" " * 2**20, {"X-Hub-Signature-256": "sha256=" + "0" * 64}, 401, "does not match"),
    "no delivery ID": (b"{}", {"X-GitHub-Delivery": None}, 400, "X-GitHub-Delivery header is missing"),
    "long delivery ID": (b"{}", {"X-GitHub-Delivery": "x" * 129}, 400, "X-GitHub-Delivery header is longer"),
    "empty event": (b"{}", {"X-GitHub-Event": ""}, 400, "X-GitHub-Event header is missing"),
    "long event": (b"{}", {"X-GitHub-Event": "x" * 129}, 400, "X-GitHub-Event header is longer"),
    "no content type": (b"{}", {"Content-Type": None}, 415, "Content-Type must be"),
    "wrong content type": (b"{}", {"Content-Type": "text/plain"}, 415, "Content-Type must be"),
    "empty body": (b"", {}, 400, "not valid JSON"),
    "cut short": (b'{"a": ', {}, 400, "not valid JSON"),
    "not UTF-8": ("{}".encode("utf-16"), {}, 400, "not valid JSON"),
    "bad UTF-8 in a string": (b'{"a": "\xff"}', {}, 400, "not valid JSON"),
    "two documents": (b"{} {}", {}, 400, "not valid JSON"),
    "deep": (nested(250), {}, 400, "recursion limit"),
    "deeper than any stack": (nested(50_000), {}, 400, "recursion limit"),
    "a list": (b"[]", {}, 400, "must be a JSON object"),
    "form without the field": (b"not_payload=%7B%7D", FORM, 400, "no 'payload' field"),
    "form with bad JSON": (b"a=1&payload=%7B", FORM, 400, "not valid JSON"),
}


@pytest.mark.parametrize(("body", "headers", "status", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_malformed_request_is_told_why_and_leaves_nothing_behind(site, body, headers, status, cause):
    response = site.post(body, headers=headers)

    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert site.stored() == []


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_of_exactly_the_limit_is_accepted(site, chunked):
    assert site.post(nested(100).ljust(LIMIT), chunked=chunked).status_code == 202


@pytest.mark.parametrize(
    "unfinished",
    [
        lambda: b"Content-Length: %d\r\n\r\n" % (LIMIT + 1),
        lambda: b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n" % (LIMIT + 1, b" " * (LIMIT + 1)),
    ],
    ids=["declared", "chunked"],
)
def test_a_larger_body_is_refused_without_waiting_for_its_end(site, unfinished):
    with socket.create_connection(("127.0.0.1", site.client.base_url.port), timeout=10) as connection:
        connection.sendall(b"POST /webhook HTTP/1.1\r\nHost: localhost\r\n" + unfinished())

        assert connection.recv(1024).startswith(b"HTTP/1.1 413")
