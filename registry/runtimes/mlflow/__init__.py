"""An MLflow model folder, scored as MLflow serves it: in vigil's environment, or in one built for it."""
