# docker/make-env && docker compose -f docker/compose.yaml up --detach
# docs/deployment.md explains the rest.
name: latentscan

x-latentscan: &latentscan
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  pull_policy: build # so that `up` follows the checkout
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: [{path: settings.env, required: false}]
  environment:
    LATENTSCAN_REDIS_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@redis:6379/0
    LATENTSCAN_DATABASE_URL: postgresql://latentscan:${POSTGRES_PASSWORD:?run docker/make-env}@postgres:5432/latentscan
    LATENTSCAN_BUNDLES_URL: s3://latentscan/bundles
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-env}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env}
    AWS_DEFAULT_REGION: us-east-1

x-long-running: &long-running
  restart: unless-stopped
  logging: {driver: local} # rotates, unlike the default

x-worker: &worker
  <<: [*latentscan, *long-running]
  stop_grace_period: 40s # the batch in hand finishes
  healthcheck: {test: [CMD, latentscan, health], interval: 30s, timeout: 20s, start_period: 5m}
  volumes: ["cache:/home/latentscan/.cache"]
  depends_on:
    redis: {condition: service_healthy}
    migrate: {condition: service_completed_successfully}
    seed-registry: {condition: service_completed_successfully}

services:
  redis:
    <<: *long-running
    image: redis:7-alpine
    command: [redis-server, /etc/redis.conf]
    configs: [{source: redis, target: /etc/redis.conf}]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run docker/make-env}
    healthcheck: {test: [CMD-SHELL, "redis-cli ping | grep -q PONG"], interval: 5s, start_period: 2m}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]

  postgres:
    <<: *long-running
    image: postgres:17
    environment:
      POSTGRES_USER: latentscan
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    shm_size: 256m
    # Over TCP, because the image's first-run server listens only on a socket.
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=latentscan], interval: 5s, start_period: 2m}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    <<: *long-running
    build: {context: .., dockerfile: docker/Dockerfile, target: s3}
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY:?run docker/make-env}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?run docker/make-env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9000"], interval: 5s, start_period: 1m}
    ports: ["127.0.0.1:${S3_PORT:-9000}:9000"]
    volumes: ["s3:/home/mambauser/data"]

  migrate:
    <<: *latentscan
    command: [db, upgrade]
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  seed-registry:
    <<: *latentscan
    entrypoint: [python, /seed_registry.py]
    command: []
    healthcheck: {disable: true}
    depends_on:
      s3: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${GPU_ID:-0}"], capabilities: [gpu]}]

configs:
  redis:
    content: |
      requirepass ${REDIS_PASSWORD:?run docker/make-env}
      appendonly yes
      appendfsync always
      save ""
      maxmemory-policy noeviction

volumes: {cache: {}, postgres: {}, redis: {}, s3: {}}
