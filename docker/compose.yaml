# docker/make-env && docker compose -f docker/compose.yaml up --detach
# docs/deployment.md explains the rest.
name: latentscan

x-latentscan: &latentscan
  build: {context: .., dockerfile: docker/Dockerfile, target: service}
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
  volumes: ["bundles:/var/cache/latentscan"] # so that workers can start while the registry is down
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
    # Its other parts have no login, so only the S3 gateway listens beyond the container's loopback.
    command: >-
      weed server -dir=. -ip=127.0.0.1 -master.volumeSizeLimitMB=1024 -volume.max=64
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=9000 -s3.port.iceberg=0 -s3.iam=false
    environment:
      AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-env}
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env}
      WEED_JWT_FILER_SIGNING_KEY: ${S3_SECRET_KEY:?run docker/make-env} # for calls between its parts
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9000"], interval: 5s, start_period: 1m}
    ports: ["127.0.0.1:${S3_PORT:-9000}:9000"]
    volumes: ["registry:/home/mambauser/data"]

  migrate:
    <<: *latentscan
    command: [db, upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  seed-registry:
    <<: *latentscan
    entrypoint: [python, /seed_registry.py]
    command: []
    depends_on:
      s3: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}

  api:
    <<: [*latentscan, *long-running]
    command: [serve, --host, 0.0.0.0]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 1m
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    depends_on:
      redis: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}

  extraction:
    <<: *worker
    command: [worker, --only, extract]

  worker:
    <<: *worker
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [worker, --only, score]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    command: [worker, --only, score]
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

volumes: {bundles: {}, postgres: {}, redis: {}, registry: {}}
