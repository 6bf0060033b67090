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

  # These two do on a worker whatever is due, when someone runs them. They have no schedule, as `vigil serve` is the
  # scheduler. Nor a `concurrency_limit`, whose slot is lost for good if the server restarts while a killed run has it:
  # a run that finds another under way ends at once.
  - name: schedule
    description: The daily probes, re-audits and periodic reports that are due.
    entrypoint: flows.scheduled.schedule_flow
    work_pool: *pool

  - name: field
    description: The audit of the production data of each version in use that is due one.
    entrypoint: flows.monitor.monitor_flow
    work_pool: *pool
