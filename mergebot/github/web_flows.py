"""GitHub's two flows through a browser: one signs a person in, and one creates the App from a manifest."""

import base64
import hashlib
import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel, SecretStr, ValidationError

from mergebot.github import wire
from mergebot.github.answers import Memory
from mergebot.github.errors import GitHubError, Refused, Unavailable
from mergebot.github.http import Http, client


class Grant(BaseModel):
    access_token: SecretStr | None = None
    expires_in: float | None = None  # an App can opt out of expiry
    error: str = ""


@dataclass(frozen=True)
class WebFlow:
    """Signing in, which ends with a token that is limited to what both the person and the App may do."""

    github_url: str
    client_id: str
    client_secret: str = field(repr=False)

    def first_stop(self, callback: str, state: str, verifier: str) -> str:
        """Where to send the browser. An Enterprise server that is older than PKCE ignores the challenge."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"client_id": self.client_id, "redirect_uri": callback, "state": state}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        return f"{self.github_url}/login/oauth/authorize?{urlencode(query)}"

    def exchange(self, callback: str, code: str, verifier: str) -> tuple[str, float | None]:
        """The person's token, and for how many seconds it lasts."""
        form = {"client_id": self.client_id, "client_secret": self.client_secret, "code": code}
        form |= {"redirect_uri": callback, "code_verifier": verifier}
        headers = {"Accept": "application/json", "User-Agent": "mergebot"}
        try:
            response = httpx.post(f"{self.github_url}/login/oauth/access_token", data=form, headers=headers, timeout=10)
        except httpx.HTTPError as error:
            raise Unavailable(f"GitHub did not answer: {type(error).__name__}") from None
        if response.is_server_error:
            raise Unavailable(f"GitHub answered {response.status_code}")
        grant = wire.parse(Grant, response.content)
        if grant.access_token is None:  # errors come with 200 too
            raise Refused(response.status_code, grant.error if re.fullmatch(r"\w{1,60}", grant.error) else "no token")
        return grant.access_token.get_secret_value(), grant.expires_in


class NewApp(BaseModel):
    id: int
    html_url: str
    owner: str = wire.at("owner", "login")
    pem: SecretStr
    client_id: str
    client_secret: SecretStr
    webhook_secret: SecretStr | None = None


def convert_manifest(api_url: str, code: str) -> NewApp:
    """Trade GitHub's code for credentials. No error quotes the code or the answer: either would give the App away."""
    quoted, http = quote(code, safe=""), Http(client(api_url), Memory(time.time), time.time)
    try:
        return NewApp.model_validate_json(http.send("POST", f"/app-manifests/{quoted}/conversions"))
    except GitHubError as error:
        raise GitHubError(str(error).replace(f"/{quoted}/", "/CODE/")) from None
    except ValidationError:
        raise GitHubError("its answer does not describe an App") from None
