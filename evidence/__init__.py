"""The shared records, the three stores, the readers of users' files, and settings."""

import os

# Every other package imports this one first, and some libraries start reporting home at import.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",  # MLflow accepts "true" but not "1"
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
os.environ.update(NO_TELEMETRY)
