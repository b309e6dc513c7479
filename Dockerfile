# docker build --build-arg AGENTS="claude codex" -t threadhand .
# docker run --detach --restart unless-stopped --env-file .env -v threadhand:/data threadhand
#
# Debian's packages are not pinned: its archive keeps only the current version of each.
# hadolint global ignore=DL3008

FROM debian:trixie-slim AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN scripts/install-venv /opt/threadhand --compile-bytecode --no-cache \
        --constraints requirements.lock ".[temporal]" \
    && rm /opt/threadhand/bin/uv /opt/threadhand/bin/uvx

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates gh git git-lfs openssh-client procps python3 ripgrep tini \
    && rm -rf /var/lib/apt/lists/*

# Any of: claude codex gemini opencode copilot. Empty for a hub, or for the direct API backends.
ARG AGENTS="claude"
COPY tests/agents/package.json scripts/agent-packages /tmp/agents/
# hadolint ignore=DL3016,SC2086
RUN packages=$(python3 /tmp/agents/agent-packages /tmp/agents/package.json "$AGENTS") \
    && if [ -n "$packages" ]; then \
        apt-get update \
        && apt-get install --yes --no-install-recommends nodejs npm \
        && npm install --global --no-audit --no-fund --cache /tmp/agents/cache $packages; \
    fi \
    && rm -rf /var/lib/apt/lists/* /tmp/agents

COPY --from=build /opt/threadhand /opt/threadhand
# The home folder is in the volume, because agents keep their logins and sessions there.
RUN useradd --uid 1000 --home-dir /data/home --shell /bin/bash threadhand \
    && install -d -m 0700 -o threadhand -g threadhand /data /data/home \
    && ln -s /opt/threadhand/bin/threadhand /usr/local/bin/threadhand

ENV DATA_DIR=/data HOME=/data/home HEALTH_PORT=8080 HEALTH_HOST=0.0.0.0 LANG=C.UTF-8
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=120s CMD ["python3", "-I", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['HEALTH_PORT'])); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "-s", "--", "threadhand"]
CMD ["serve"]
