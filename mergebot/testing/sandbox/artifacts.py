"""A workflow run's artifacts, and the signed links at which they are downloaded."""

import hmac
import io
import zipfile
from collections.abc import Mapping

from mergebot.testing.sandbox.errors import ApiError, SandboxError, not_found
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Artifact, WorkflowRun

RETENTION_DAYS = 90  # [docs]
_LINK_SECONDS = 60  # [spec]


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def of_run(hub: Hub, run: WorkflowRun) -> list[Artifact]:
    """Newest first, those of earlier attempts included [unconfirmed]."""
    first = 1 if hub.switches.rerun_keeps_artifacts else run.attempt
    return [each for each in reversed(hub.artifacts.values()) if each.run is run and each.attempt >= first]


def add(hub: Hub, run: WorkflowRun, name: str, archive: bytes, retention_days: float) -> Artifact:
    if any((each.name, each.attempt) == (name, run.attempt) for each in of_run(hub, run)):
        raise SandboxError(f"This attempt of workflow run {run.id} already has an artifact named {name!r}.")
    now = hub.clock()
    artifact = Artifact(hub.next_id(), run, run.attempt, name, archive, now, now + retention_days * 86400)
    hub.artifacts[artifact.id] = artifact
    return artifact


def link(hub: Hub, artifact: Artifact) -> str:
    until = int(hub.clock()) + _LINK_SECONDS
    return f"{hub.web_url}/_sandbox/artifacts/{artifact.id}?until={until}&sig={_signature(hub, artifact.id, until)}"


def redeem(hub: Hub, artifact_id: int, until: int, signature: str) -> bytes:
    genuine = hmac.compare_digest(signature.encode(), _signature(hub, artifact_id, until).encode())
    if not genuine or hub.clock() > until:
        raise ApiError(403, "The link is not valid, or has expired.")
    if artifact_id not in hub.artifacts:  # it was overwritten
        raise not_found()
    return hub.artifacts[artifact_id].archive


def _signature(hub: Hub, artifact_id: int, until: int) -> str:
    return hmac.new(hub.signing_key, f"{artifact_id} {until}".encode(), "sha256").hexdigest()
