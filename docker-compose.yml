# One container:           docker compose up --build
# The scale-out profile:   POSTGRES_PASSWORD=... docker compose up --build replica-1 replica-2

x-confined: &confined
  read_only: true
  tmpfs:
    - /tmp
  cap_drop:
    - ALL
  # Longer than REGFIT_DRAIN_SECONDS.
  stop_grace_period: 30s
  restart: unless-stopped

x-scale-out: &scale-out
  <<: *confined
  profiles: [scale-out]
  build:
    context: .
    args:
      EXTRAS: requirements-scale-out.txt

x-replica: &replica
  <<: *scale-out
  environment:
    REGFIT_API_KEYS: ${REGFIT_API_KEYS:-}
    REGFIT_DASK: tcp://scheduler:8786
    REGFIT_DATABASE_URL: postgresql://regfit@postgres/regfit
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  volumes:
    - shared-data:/data
  networks: [cluster, database]
  depends_on:
    postgres:
      condition: service_healthy
    worker:
      condition: service_started

services:
  regfit:
    <<: *confined
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left empty, a key is made: docker compose exec regfit cat /data/api-key
      REGFIT_API_KEYS: ${REGFIT_API_KEYS:-}
    volumes:
      - data:/data

  replica-1:
    <<: *replica
    ports:
      - "127.0.0.1:8001:8000"

  replica-2:
    <<: *replica
    ports:
      - "127.0.0.1:8002:8000"

  postgres:
    profiles: [scale-out]
    image: postgres:15
    environment:
      POSTGRES_USER: regfit
      # PostgreSQL refuses to start without one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes:
      - database:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=regfit]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # Whoever reaches the scheduler can run any code on the workers, so its port is never published.
  scheduler:
    <<: *scale-out
    entrypoint: [dask, scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    networks: [cluster]
    healthcheck:
      disable: true

  worker:
    <<: *scale-out
    entrypoint:
      - dask
      - worker
      - tcp://scheduler:8786
      - --nthreads=${WORKER_THREADS:-1}
      - --memory-limit=${WORKER_MEMORY:-4GiB}
      - --local-directory=/data/scratch
      - --no-dashboard
      - --dashboard-address=127.0.0.1:0
    deploy:
      replicas: 2
    # Each worker's own, for its compiled kernels and its copies of datasets.
    volumes:
      - /data
    networks: [cluster]
    depends_on: [scheduler]
    healthcheck:
      disable: true

networks:
  cluster:
  database:
    internal: true

volumes:
  data:
  shared-data:
  database:
