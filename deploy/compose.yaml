# Temporal, a hub and two workers. From the repository's root:
#
#   docker compose -f deploy/compose.yaml up --build
#
# It reads two files beside this one. hub.env has the chat tokens and who may do what; worker.env
# has the agents' keys, and no chat token. docs/scale-out.md shows both.
name: threadhand

x-worker: &worker
  build:
    context: ..
    args: { AGENTS: "${AGENTS-claude}" }
  command: [worker]
  env_file: worker.env
  healthcheck: { disable: true } # a worker opens no port; the hub's /metrics counts it
  restart: unless-stopped
  stop_grace_period: 20s # SHUTDOWN_GRACE_SECONDS, and time to report what it cut short
  depends_on: [temporal]

services:
  # The development server: one process on SQLite, with no authentication. So no port is published.
  temporal:
    image: temporalio/temporal:1.7.3
    command: server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    restart: unless-stopped
    volumes: ["temporal:/home/temporal"]

  hub:
    build:
      context: ..
      args: { AGENTS: "" }
    env_file: hub.env
    environment: { TEMPORAL_ADDRESS: "temporal:7233" }
    restart: unless-stopped
    depends_on: [temporal]
    volumes: ["hub:/data"]

  # A worker's name and its volume belong together: conversations return to the name.
  worker-1:
    <<: *worker
    environment: { TEMPORAL_ADDRESS: "temporal:7233", WORKER_NAME: worker-1 }
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    environment: { TEMPORAL_ADDRESS: "temporal:7233", WORKER_NAME: worker-2 }
    volumes: ["worker-2:/data"]

volumes:
  temporal:
  hub:
  worker-1:
  worker-2:
