import subprocess

import httpx
import pytest

from mergebot.verification.trials.exchanges import Exchange, repeats
from mergebot.verification.trials.proxy import proxying
from tests.verify.cloud import CREATE, KEYED, LIST, LOOK_FIRST, RESET, serving
from tests.verify.user import causes, places

pytestmark = pytest.mark.usefixtures("hasty")
URL = ("--url", "API_URL")


@pytest.mark.parametrize("script", [CREATE, f'{CREATE} -H "Idempotency-Key: $$"'])
def test_a_create_that_is_repeated_without_the_same_key_is_flagged(user, cloud, script):
    user.define(run=script, urls="API_URL")
    report = user.verify("step")
    assert (causes(report), places(report)) == ({"repeated_create"}, {"POST $API_URL/servers"})
    assert [[write.status for write in run.writes] for run in report.runs] == [[201], [201]]


@pytest.mark.parametrize(
    "script",
    [
        KEYED,
        LOOK_FIRST,
        'curl -sS -d web "$API_URL/named"',
        f'curl -fsS -d web "$API_URL/search"; curl -fsS -d \'{{"query": "{{ a }}"}}\' "$API_URL/graphql"; {KEYED}',
    ],
)
def test_keyed_refused_and_reading_posts_are_not(user, cloud, script):
    assert user.verify(*URL, sh=script).idempotent is True
    assert cloud.servers == ["web"]


def test_a_probe_does_not_excuse_a_create_that_it_may_not_list(user, cloud):
    report = user.verify(*URL, "--probe", LIST, sh=f'{KEYED}; curl -fsS -d cpu "$API_URL/alarms"')
    assert (report.idempotent, "POST $API_URL/alarms was repeated" in report.reasons["idempotent"]) == (None, True)


@pytest.mark.parametrize(
    ("first", "second", "repeated"),
    [
        ({"status": 201}, {"status": 200}, False),
        ({"status": 200, "resource": "a"}, {"status": 200, "resource": "a"}, False),
        ({"status": 200, "resource": "a"}, {"status": 200, "resource": "b"}, True),
        ({"status": 200}, {"status": 200}, True),
        ({"status": 201, "key": "k", "resource": "a"}, {"status": 201, "key": "k", "resource": "b"}, True),
    ],
)
def test_the_answers_say_whether_a_second_post_made_anything(first, second, repeated):
    one, other = (Exchange("POST", "$API/messages", **keys) for keys in (first, second))
    assert bool(repeats([one], [one, other])) is repeated


@pytest.mark.parametrize(
    ("fault", "script", "safe"),
    [
        ("lose-answer", f"{LOOK_FIRST} || {CREATE}", False),
        ("lose-answer", LOOK_FIRST, True),
        ("late", LOOK_FIRST, False),
        ("late", KEYED, True),
        ("twice", LOOK_FIRST, False),
        ("twice", KEYED, True),
    ],
)
def test_a_spoiled_write_shows_whether_recovery_duplicates(user, cloud, fault, script, safe):
    report = user.verify(*URL, "--probe", LIST, "--reset", RESET, "--fault", fault, sh=script)
    assert (report.idempotent, report.resumable) == (True, safe)
    assert causes(report, "resumable") == (set() if safe else {"repeated_create", "second_resource"})


def test_a_kill_lands_between_a_write_and_its_record(user, cloud):
    report = user.verify(*URL, "--reset", RESET, "--crash", sh=f"test -e made || {{ {CREATE} && touch made; }}")
    assert (report.idempotent, causes(report, "resumable")) == (True, {"repeated_create"})


def test_secrets_reach_the_upstream_and_not_the_report(user, cloud):
    request = '-H "Authorization: s3cr3t1" -H "Idempotency-Key: s3cr3t2$$" -H "Transfer-Encoding: chunked" -d s3cr3t3'
    user.write({"post.sh": f'curl -fsS {request} "$API_URL/s3cr3t4/servers?sig=s3cr3t5"; echo "$API_URL"'})

    report = user.verify(*URL, sh="sh post.sh", API_URL=cloud.url.replace("//", "//ada:s3cr3t6@") + "/s3cr3t7")

    path, headers, body = cloud.requests[0]
    assert (path, headers["Authorization"], body) == ("/v1/s3cr3t7/s3cr3t4/servers?sig=s3cr3t5", "s3cr3t1", "s3cr3t3")
    assert report.idempotent is False
    assert "s3cr3t" not in report.as_json()


def test_it_forwards_only_to_the_declared_upstream_and_keeps_redirects_on_itself(cloud):
    with serving() as other, proxying(["API_URL"], {"API_URL": cloud.url}, 10) as proxy:
        base = proxy.variables["API_URL"]
        address = base.removesuffix("/v1")
        with httpx.Client(proxy=address) as client:
            assert client.post(f"{other.url}/servers", content="web").status_code == 403
        with httpx.Client(trust_env=False) as client:
            client.post(f"{base}/servers", content="web", headers={"Host": f"127.0.0.1:{other.server_port}"})
            assert client.get(f"{base}/moved").headers["Location"] == f"{base}/servers"
    assert (cloud.servers, other.servers) == (["web"], [])


def test_an_https_upstream_must_be_trusted(user):
    certificate, key = user.outside / "cert", user.outside / "key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True)
    with serving((certificate, key)) as cloud:
        report = user.verify(*URL, sh=KEYED, API_URL=cloud.url)
        assert (report.idempotent, cloud.servers) == (None, [])
        assert any("certificate is not trusted" in note for note in report.not_observed)

        assert user.verify(*URL, sh=KEYED, API_URL=cloud.url, SSL_CERT_FILE=str(certificate)).idempotent is True
        assert cloud.servers == ["web"]
