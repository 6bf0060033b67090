# The deployment that VIGIL_DEPLOYMENT=vigil-audit/workers names. With PREFECT_API_URL set:
#   prefect work-pool create vigil --type process
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
name: vigil

# Workers have vigil installed, so there is no code to fetch. With no step, Prefect would record the deployer's folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: workers
    description: One audit of one model version. vigil creates the runs.
    entrypoint: flows.audit.audit_flow
    work_pool: &pool
      name: vigil
      job_variables:
        env:
          # A traceback may quote patient data, and Prefect would print and store it.
          PREFECT_LOGGING_TO_API_ENABLED: "false"
          PREFECT_LOGGING_LEVEL: CRITICAL
          PREFECT_RESULTS_PERSIST_BY_DEFAULT: "false"
          DO_NOT_TRACK: "true"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

  # These two take no `concurrency_limit`: its slot is lost for good if the server restarts while a killed run has it,
  # and then no run ever starts. A run that finds another under way ends at once.
  - name: schedule
    description: The daily probes, re-audits and periodic reports that the plans ask for. The ledger says what is due.
    entrypoint: flows.scheduled.schedule_flow
    schedules: [{interval: 3600}]
    work_pool: *pool

  - name: field
    description: The field audit of each version in use that is due one. The ledger says which, so none runs twice.
    entrypoint: flows.monitor.monitor_flow
    schedules:
      - cron: "17 * * * *"
    work_pool: *pool
