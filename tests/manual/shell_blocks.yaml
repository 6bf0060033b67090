# Every shell block of the manual, by its page and first words: the test that runs it, or why none does.
README.md:
  make demo: "Not as a block: `make test` would run itself. test_make_demo_does_all_its_own_set_up runs the first line."
  pip install: test_the_readmes_own_model
getting-started.md:
  export VIGIL_HOME: &engineer test_the_engineers_walk
  vigil plan check: *engineer
  vigil plan approve: *engineer
  vigil audit: *engineer
  mkdir: *engineer
  vigil status: *engineer
  vigil ingest: *engineer
operations.md:
  python3 -m venv: "It writes to /opt. test_the_demo_runs_once_installed installs vigil into an empty environment."
  export VIGIL_HOME: &operator test_the_operators_walk
  vigil doctor: *operator
  vigil account: *operator
  vigil serve: *operator
  curl: *operator
  prefect work-pool: "Its last two lines never end. tests/acceptance/test_workers.py starts the same four on loopback."
  aws s3api: test_a_bucket_is_made_that_locks
  (umask: &home test_a_home_is_restored_at_another_path
  mkdir -p: *home
  mkdir -m 700 backup: &stores test_postgres_and_a_locked_bucket_are_restored_from_plain_copies
  pg_restore: *stores
agent-audit.md:
  vigil agent show: test_an_agents_work_is_shown
alerts.md:
  vigil alerts: &failure test_a_failure_is_followed_up
  vigil case open: *failure
  vigil case mark: *failure
api.md:
  curl: &service test_the_api_is_called_with_curl
change-control.md:
  vigil plan submit: &signed test_a_dossier_is_signed_and_verified_and_its_plan_amended
  vigil plan try: *signed
dossier.md:
  vigil verify: *signed
examples.md:
  python examples/diabetes-130: test_diabetes_passes_the_boosted_trees_and_exposes_the_forest
  python examples/hippocampus: "tests/use_cases/test_segmentation.py runs the script, and audits both versions."
  export MLFLOW_TRACKING_URI: test_networks_go_from_mlflow_to_sealed_dossiers_and_their_damaged_updates_fail
  python examples/mimic-iv: test_mimic_runs_on_made_up_tables_of_its_layout
production-data.md:
  vigil ingest: &field test_a_vendors_model_is_monitored_and_reported_on
  curl: *service
judges.md:
  vigil judge sample: &chat test_a_chat_audit_is_read_overruled_and_its_judge_measured
  vigil outcomes: *chat
monitoring.md:
  vigil monitor: *field
  vigil init: It needs a hospital's table. tests/cli/test_local_validation.py runs it on one.
real-models.md:
  VIGIL_TEST_DATA: It starts the tests themselves.
red-teaming.md:
  vigil findings: *chat
reports.md:
  vigil document: *field
signing.md:
  export VIGIL_SEAL_PKCS12: *signed
  export VIGIL_SEAL_PKCS11: &token tests/compliance/test_token.py runs it on SoftHSM.
  export VIGIL_SEAL_CERTIFICATE: *token
  $ pdfsig: *signed
  vigil sign: *signed
stress.md:
  vigil profile: test_an_item_set_is_profiled
