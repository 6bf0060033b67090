"""The dossier, the periodic report and the validation report, as data and as PDF."""
