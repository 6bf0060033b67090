"""Handing audits to Prefect workers on other machines."""
