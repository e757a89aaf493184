"""One repository of an OCI registry: the distribution API, with its two ways of logging in.

It is built on httpx, because the `oras` package sets no timeouts and by default reads a whole blob into memory to
upload it.
"""

import base64
import json
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from mergebot.loopback import is_loopback
from mergebot.pipeline.console import warn
from mergebot.pipeline.steps import image_tag
from mergebot.pipeline.stores.base import MOST_RECORD_BYTES, Access, Blob, Corrupt, StoreError, Unreachable

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_ANY_MANIFEST = (
    f"{MANIFEST}, application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
)
_SLOWEST_TRANSFER = 100_000
"""Size of what a registry must transfer each second, on average. A slower transfer times out."""
_SLOWEST_COMMIT = 20_000_000  # a registry may read a whole blob again before it accepts it
DOCKER_HUB = "registry-1.docker.io"
IDENTITY_TOKEN = "<token>"  # Docker's user name for a secret that is an OAuth refresh token
_HUB_SERVER = "https://index.docker.io/v1/"
_HELPER_SECONDS = 30


class Login(NamedTuple):
    user: str
    secret: str

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def split_image(image: str) -> tuple[str, str]:
    """The host and the repository, as Docker reads a name."""
    first, slash, rest = image.partition("/")
    host, name = (first, rest) if slash and re.search(r"[.:]|^localhost$", first) else (DOCKER_HUB, image)
    return host, f"library/{name}" if canonical_host(host) == DOCKER_HUB and "/" not in name else name


class Registry:
    def __init__(self, host: str, name: str, access: Access) -> None:
        self._host, self._name, self._access = canonical_host(host), name, access
        self._authorization = ""
        self._client = cache(self._new_client)

    def manifest(self, tag: str) -> bytes | None:
        with self._request("GET", f"manifests/{tag}", also=404, headers={"Accept": _ANY_MANIFEST}) as response:
            return None if response.status_code == 404 else self._small(response)

    def put_manifest(self, tag: str, manifest: bytes) -> None:
        with self._request("PUT", f"manifests/{tag}", content=manifest, headers={"Content-Type": MANIFEST}):
            pass

    def read(self, blob: Blob) -> Iterator[bytes]:
        with self._request("GET", f"blobs/{blob.digest}") as response:
            yield from self._paced(response.iter_bytes())

    def upload(self, blob: Blob, content: Iterable[bytes]) -> None:
        with self._request("HEAD", f"blobs/{blob.digest}", also=404) as response:
            if response.status_code != 404:
                return
        with self._request("POST", "blobs/uploads/") as response:  # this settles the login, as content is sent once
            target = response.url.join(response.headers.get("Location", "")).copy_add_param("digest", blob.digest)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)}
        timeout = httpx.Timeout(self._access.timeout, read=self._access.timeout + blob.size / _SLOWEST_COMMIT)
        with self._reported():
            sent = self._send("PUT", target, headers=headers, content=self._paced(content), timeout=timeout)
            with closing(sent):
                self._check(sent)

    @cached_property
    def _base(self) -> httpx.URL:
        """Only where plain HTTP is allowed is it tried, and then first, since setting up TLS is slow."""
        secure = httpx.URL(f"https://{self._host}/v2/{self._name}/")
        if not self._may_be_plain(secure):
            return secure
        plain = httpx.URL(f"http://{self._host}/v2/{self._name}/")
        try:
            with closing(self._client(plain.scheme, plain.host).send(self._ping(plain), stream=True)) as response:
                return secure if response.status_code == 400 or response.has_redirect_location else plain
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.ConnectError):
            return secure

    def _ping(self, base: httpx.URL) -> httpx.Request:
        return self._client(base.scheme, base.host).build_request("GET", base.join("/v2/"))

    def _may_be_plain(self, url: httpx.URL) -> bool:
        return self._access.plain_http or is_loopback(url.host)

    def _new_client(self, scheme: str, host: str) -> httpx.Client:
        """A client for plain HTTP never speaks TLS, so it need not load the certificate authorities."""
        direct = httpx.HTTPTransport(verify=scheme == "https") if is_loopback(host) else None  # past any proxy
        return httpx.Client(timeout=self._access.timeout, verify=scheme == "https", transport=direct)

    @contextmanager
    def _request(self, method: str, path: str, also: int = 0, **options: Any) -> Iterator[httpx.Response]:
        with self._reported():
            response = self._send(method, self._base.join(path), **options)
            if response.status_code == 401 and response.url.netloc == self._base.netloc:
                response.close()
                self._log_in(response.headers.get("WWW-Authenticate", ""), method)
                response = self._send(method, self._base.join(path), **options)
            with closing(response):
                if response.status_code != also:
                    self._check(response)
                yield response

    def _send(self, method: str, url: httpx.URL, headers: dict[str, str] | None = None, **more: Any) -> httpx.Response:
        """Blobs often live on another host, to which the login must not follow."""
        for _ in range(5):
            ours = self._authorization and (url.scheme, url.netloc) == (self._base.scheme, self._base.netloc)
            login = {"Authorization": self._authorization} if ours else {}
            response = self._send_once(method, url, headers=(headers or {}) | login, **more)
            if not response.has_redirect_location or method not in ("GET", "HEAD"):
                break
            response.close()
            url = url.join(response.headers["Location"])
        return response

    def _send_once(self, method: str, url: httpx.URL, **options: Any) -> httpx.Response:
        if url.scheme != "https" and not self._may_be_plain(url):
            raise StoreError(f"{self._host} points to {url.host} over plain HTTP, which needs --plain-http")
        client = self._client(url.scheme, url.host)
        return client.send(client.build_request(method, url, **options), stream=True)

    @cached_property
    def _login(self) -> Login | None:
        return find_login(self._host)

    def _log_in(self, challenge: str, method: str) -> None:
        if not challenge.lower().startswith("bearer"):
            self._authorization = self._login.basic if self._login else ""
            return
        said = {name.lower(): a or b for name, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^\s,]*))', challenge)}
        scope = f"repository:{self._name}:{'pull' if method in ('GET', 'HEAD') else 'pull,push'}"
        realm, asked = httpx.URL(said.get("realm", "")), {"service": said.get("service", ""), "scope": scope}
        if self._login and self._login.user == IDENTITY_TOKEN:
            grant = {"grant_type": "refresh_token", "refresh_token": self._login.secret, "client_id": "mergebot"}
            response = self._send_once("POST", realm, data=asked | grant)
        else:
            headers = {"Authorization": self._login.basic} if self._login else {}
            response = self._send_once("GET", realm.copy_merge_params(asked), headers=headers)
        with closing(response):
            self._check(response)
            try:
                answer = json.loads(self._small(response))
                self._authorization = "Bearer " + (answer.get("token") or answer["access_token"])
            except (ValueError, LookupError, TypeError, AttributeError):
                raise StoreError(f"{realm.host} gave no token") from None

    def _check(self, response: httpx.Response) -> None:
        if not response.is_success:
            status = response.status_code
            hint = f"; check `docker login {self._host}`" if status in (401, 403) else ""
            raise StoreError(f"{self._host} answered {status} {httpx.codes.get_reason_phrase(status)}{hint}")

    def _small(self, response: httpx.Response) -> bytes:
        body = bytearray()
        for chunk in self._paced(response.iter_bytes()):
            body += chunk
            if len(body) > MOST_RECORD_BYTES:
                raise Corrupt(f"{self._host} sent an answer of more than 4 MiB")
        return bytes(body)

    def _paced(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """A trickle would never trip a timeout on silence."""
        deadline = time.monotonic() + self._access.timeout
        for chunk in chunks:
            deadline += len(chunk) / _SLOWEST_TRANSFER
            if time.monotonic() > deadline:
                raise Unreachable(f"{self._host} is too slow")
            yield chunk

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            raise Unreachable(f"{self._host} did not answer within {self._access.timeout:g}s") from None
        except httpx.ConnectError as error:
            raise Unreachable(f"cannot reach {self._host}: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:
            # The message may quote a header or a signed address.
            raise StoreError(f"the exchange with {self._host} broke off ({type(error).__name__})") from None


# A registry's login, found where Docker keeps it. No message here quotes a file or a helper's answer.


def canonical_host(server: str) -> str:
    host = server.split("://")[-1].partition("/")[0].lower()
    return DOCKER_HUB if host in ("docker.io", "index.docker.io") else host


def find_login(host: str) -> Login | None:
    """From the host's own helper, or else the general one; failing that, from the file itself."""
    path = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    try:
        config = json.loads(path.read_bytes().strip() or "{}")
        helper = _for_host(config.get("credHelpers"), host) or config.get("credsStore")
        return (_ask(helper, host) if helper else None) or _written(_for_host(config.get("auths"), host) or {})
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, AttributeError):
        raise StoreError(f"{path} is not a valid Docker config") from None


def _for_host(by_server: dict[str, Any] | None, host: str) -> Any:
    by_server = by_server or {}
    return by_server.get(host) or next((one for name, one in by_server.items() if canonical_host(name) == host), None)


def _written(auth: dict[str, str]) -> Login | None:
    if auth.get("identitytoken"):
        return Login(IDENTITY_TOKEN, auth["identitytoken"])
    if auth.get("auth"):
        user, _, secret = base64.b64decode(auth["auth"]).decode().partition(":")
        return Login(user, secret)
    return Login(auth["username"], auth.get("password", "")) if auth.get("username") else None


def _ask(helper: str, host: str) -> Login | None:
    program, server = f"docker-credential-{helper}", _HUB_SERVER if host == DOCKER_HUB else host
    try:
        done = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS)
        if done.returncode and b"credentials not found" in (done.stdout + done.stderr).lower():
            return None
        if done.returncode:
            raise StoreError(f"{program} failed with status {done.returncode}")
        answer = json.loads(done.stdout)
        return Login(answer["Username"], answer["Secret"]) if answer["Secret"] else None
    except OSError as error:
        raise StoreError(f"cannot run {program}: {error.strerror}") from None
    except (subprocess.TimeoutExpired, ValueError, LookupError, TypeError):
        raise StoreError(f"{program} gave no usable answer") from None


class Image:
    """A container image that is a step's output."""

    def __init__(self, name: str, digest: str, access: Access) -> None:
        self._registry = Registry(*split_image(name), access)
        self._tag = image_tag(digest)
        self.reference = f"{name}:{self._tag}"

    def exists(self) -> bool | None:
        """None if the registry will not say."""
        try:
            return self._registry.manifest(self._tag) is not None
        except StoreError as error:
            warn(f"cannot tell whether the image exists: {error}")
            return None
