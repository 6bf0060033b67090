"""Each criterion's chances: exact for shares and AUROCs, and otherwise from `compliance.power.forecasts`."""
