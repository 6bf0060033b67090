"""The path from a model version to a sealed dossier: intake, measure, check quality, decide, publish."""
