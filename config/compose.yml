# mergebot with PostgreSQL, Redis and two workers: see docs/how-to/scale.md.
#
#   export POSTGRES_PASSWORD=...    # letters and digits, since it goes into a URL; the same every time
#   docker compose --file config/compose.yml up --build --detach
#   docker compose --file config/compose.yml logs web    # has the set-up link
name: mergebot

x-mergebot: &mergebot
  build: ..
  restart: unless-stopped
  stop_grace_period: 1m # passes that have begun are finished
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    MERGEBOT_DATABASE_URL: postgresql://mergebot:${POSTGRES_PASSWORD:?choose a password}@postgres/mergebot
    MERGEBOT_REDIS_URL: redis://redis
    MERGEBOT_PUBLIC_URL: ${MERGEBOT_PUBLIC_URL:-}
    MERGEBOT_GITHUB_API_URL: ${MERGEBOT_GITHUB_API_URL:-}
    MERGEBOT_NOTIFY_URL: ${MERGEBOT_NOTIFY_URL:-}
    MERGEBOT_NOTIFY_SECRET: ${MERGEBOT_NOTIFY_SECRET:-}
    MERGEBOT_ALLOWED_ACCOUNTS: ${MERGEBOT_ALLOWED_ACCOUNTS:-}
  volumes:
    - data:/data # the App's credentials, and a folder of mirrors for each worker
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: *mergebot
    ports:
      - 127.0.0.1:8000:8000 # put a proxy that speaks HTTPS in front

  # Until set-up has saved the credentials, a worker exits and is started again.
  worker:
    <<: *mergebot
    command: [worker]
    healthcheck: {disable: true} # it listens on no port
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mergebot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mergebot]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --appendonly, "no"] # its tasks may be lost
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  data:
  postgres:
