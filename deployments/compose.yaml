# vigil with Postgres, MinIO, a Prefect server and two workers. Put the variables marked `:?` in deployments/.env:
#   docker compose -f deployments/compose.yaml up --build --detach
# `docker compose config` accepts this file, but no container engine has run it yet.
name: vigil

x-image: &image
  image: vigil
  build: {context: .., dockerfile: deployments/Dockerfile}
  init: true

x-vigil: &vigil
  <<: *image
  # The home holds the development certificate, which all must share.
  volumes: ["home:/var/lib/vigil"]
  # The rest of the settings (alerts, the public address, keys of endpoints) go in that file too.
  env_file: [{path: .env, required: false}]
  environment:
    VIGIL_DATABASE_URL: postgresql://vigil:${POSTGRES_PASSWORD:?choose one of letters and digits}@postgres/vigil
    VIGIL_VAULT_URL: s3://vault/vigil
    VIGIL_WORKSPACE_URL: s3://workspace/vigil
    VIGIL_REGISTRY_URL: ${VIGIL_REGISTRY_URL:?write it like mlflow+https://mlflow.example.org}
    VIGIL_DEPLOYMENT: vigil-audit/workers
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: vigil
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one of 8 characters or more}
    AWS_DEFAULT_REGION: us-east-1
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: vigil:${PREFECT_PASSWORD:?choose one}
    PREFECT_WORKER_QUERY_SECONDS: "3"

services:
  serve:
    <<: *vigil
    restart: unless-stopped
    ports: ["127.0.0.1:8470:8470"]  # for a TLS proxy on this host
    stop_grace_period: 30s
    depends_on: {setup: {condition: service_completed_successfully}}
    healthcheck: # `degraded` passes: a restart would not mend it, and would take down the portal that shows it
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/healthz')"]

  worker:
    <<: *vigil
    restart: unless-stopped
    command: prefect worker start --pool vigil --type process --limit 1
    deploy: {replicas: 2}
    depends_on: {setup: {condition: service_completed_successfully}}

  setup:
    <<: *vigil
    depends_on:
      postgres: {condition: service_healthy}
      minio: {condition: service_healthy}
      prefect: {condition: service_healthy}
    command:
      - sh
      - -ec
      - |
        python - <<'END'
        import boto3
        s3 = boto3.client("s3")
        for name in {"vault", "workspace"} - {bucket["Name"] for bucket in s3.list_buckets()["Buckets"]}:
            s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=name == "vault")
        END
        prefect work-pool create vigil --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file /opt/vigil/deployments/prefect.yaml

  prefect:
    <<: *image
    restart: unless-stopped
    command: prefect server start --host 0.0.0.0 --no-ui
    volumes: ["prefect:/var/lib/vigil"]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: vigil:${PREFECT_PASSWORD:?choose one}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 2m

  postgres:
    image: postgres:15
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: vigil
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one of letters and digits}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, vigil], interval: 5s, start_period: 1m}

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    command: server /data
    volumes: ["minio:/data"]
    environment:
      MINIO_ROOT_USER: vigil
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?choose one of 8 characters or more}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck: {test: [CMD, mc, ready, local], interval: 5s, start_period: 1m}

volumes: {home: {}, prefect: {}, postgres: {}, minio: {}}
