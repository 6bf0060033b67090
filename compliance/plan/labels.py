"""A plan's keys in words, for the portal, the dossier and the terminal alike."""

_LABELS = {
    "allow_code": "Models may bring code and requirements",
    "allow_pickle": "Pickled files may be loaded",
    "api_key_env": "Variable that holds the key",
    "concurrency": "Calls at a time",
    "confidence": "Confidence level",
    "frameworks": "Regulations mapped",
    "in_use_alias": "Registry's name for the version in use",
    "judging": "What a judge must have shown",
    "label": "Column with the true outcome",
    "max_error_rate": "Largest share of results that may be missing",
    "max_unknown": "Largest share of rows with a value that the model never met",
    "max_uses": "Most audits and trials that may use it",
    "memory_limit": "Memory limit, in megabytes",
    "min_group": "Smallest group that is assessed",
    "original": "Original version",
    "patient": "Column that identifies the patient",
    "positive": "Value that counts as positive",
    "public": "Items are public",
    "sample_size_rationale": "Reason for the sample size",
    "seed": "Seed for random choices",
    "signature": "Needs an officer's signature",
    "test": "Test table",
    "time_limit": "Time limit, in seconds",
    "train": "Training table",
    "url": "Address",
    "watch": "Narrowed to",
    "repeated": "Scoring again and again",
    "repeated.unit": "Column that names the stay",
    "repeated.window": "Hours in which the event must follow an alert",
    "repeated.snooze": "Hours of quiet after an alert",
    "schedule.reaudit": "Days between audits of a version in use",
    "schedule.report": "Days between periodic reports",
    "schedule.probe": "Probed daily",
    "budget.calls": "Most calls",
    "budget.tokens": "Most tokens",
    "timeout": "Seconds that a call may take",
    "patience": "Seconds for which an outage is waited out",
}
OF_MONITORING = {
    "data": "Keys of its task",
    "every": "Days between audits",
    "false_alarms": "Yearly chance of a false alarm from the sequential test",
    "ignore_overdue": "Reason for leaving out overdue outcomes",
    "known_labels": "Labels that may be printed without patient ids",
    "outcomes_within": "Days until an outcome is due",
    "owner": "Who answers for alerts",
    "reference": "Compared with",
    "retention": "Days for which rows are kept",
    "sample": "Exchanges that an audit reads",
    "scores": "What the model gives",
    "silence": "Days that the feed may be silent",
    "version_column": "Column with the vendor's version",
    "window": "Days that an audit covers",
}


def label_of(key: str, above: str = "") -> str:
    """Only what looks like one of vigil's keys is reworded; others may be the user's own names."""
    known = OF_MONITORING.get(key) if above == "monitoring" else _LABELS.get(f"{above}.{key}")
    return (
        known
        or _LABELS.get(key)
        or (key.replace("_", " ").capitalize() if key.isidentifier() and key.islower() else key)
    )
