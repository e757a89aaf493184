# Any Debian from 12 on will do: it has Python 3.11 and git 2.38, or later.
#
# With neither Docker nor a registry, build it like this. OCI's format would drop the health check.
#
#   debootstrap --variant=minbase bookworm base
#   export STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot
#   container=$(buildah from scratch) && buildah add "$container" base / && buildah commit --rm "$container" base
#   buildah bud --format docker --build-arg BASE=localhost/base --tag mergebot .
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS runtime
# Debian's mirrors drop a version once it is replaced, so a pin would break the build at each security fix.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git python3 tini \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/mergebot UV_PYTHON_DOWNLOADS=never
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable --no-cache --compile-bytecode --python /usr/bin/python3

FROM runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin mergebot \
    && install --directory --owner mergebot --group mergebot --mode 700 /data
COPY --from=build /opt/mergebot /opt/mergebot
ENV PATH=/opt/mergebot/bin:$PATH MERGEBOT_DATA_DIR=/data MERGEBOT_LOG_FORMAT=json
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# tini reaps the helpers that git leaves behind.
ENTRYPOINT ["tini", "--", "mergebot"]
CMD ["serve", "--host", "0.0.0.0"]
