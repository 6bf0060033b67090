"""Messages name a plan's keys and a command's options. Pages name the fields that stand for them."""

import re
from collections.abc import Mapping

from compliance.gate.wording import with_titles
from vigil.portal.remedies import without_terminal

FIELDS = {
    "intended_use": "Intended use",
    "lower_is_riskier": "On its scale, a lower score is the riskier",
    "missing_values": "Spellings of a missing value",
    "one_row_per_patient: true": "Each row is another patient's, even where rows look alike",
    "categorical": "Columns of codes",
    "not_features": "Columns to leave out",
    "scores: any": "A score on another scale",
    "scores: flag": "A yes or no",
    "threshold": "Threshold",
    "at_least": "At least",
    "at_most": "At most",
    "every": "An audit is made every",
    "window": "Each audit covers",
    "silence": "Extracts come at least every",
    "outcomes_within": "An outcome is known within",
    "version_column": "Extract's column of the vendor's version",
    "--expect": "Expected value",
    "--rows": "Patients expected in the time that an audit covers",
    "--dates day-first": "Day first",
    "--dates month-first": "Month first",
    "--zone": "Time zone",
    "--encoding": "Encoding",
    "--events": "The rows are events, and not predictions",
    "--through": "Events are complete through",
    "--since": "And since",
    "--revert": "It takes back events, or an earlier correction",
    "predictions: {file: …, score: …}": "Column of scores",
    "predictions: {file: …, id: …}": "Column of ids",
}
"""The label of each key's or option's field, or of the choice that gives its value."""

# Where a label in place of the key would make no sentence, or the key alone could be a column's name.
_PHRASES = {
    "add `scores: any`": "choose “A score on another scale”",
    "Add `scores: any`": "Choose “A score on another scale”",
    "the plan's `monitoring` needs `scores: any`": "amend the plan, and choose “A score on another scale”",
    'Add `decimal: "."` or `decimal: ","` under `data` in the plan': "Choose the “Decimal mark”",
    "with `--decimal .` or `--decimal ,`": "under “Decimal mark”",
    "`--zone Europe/Berlin`": "Europe/Berlin under “Time zone”",
    "`--encoding`, or `encoding` under `monitoring` in the plan": "“Encoding”",
    "`--events --through DAY`": "a day under “Events are complete through”",
    "give `--rows` the number of patients": "fill in “Patients expected in the time that an audit covers”",
    "give the feed's own names for `id`, `time` and `score` in `monitoring.columns`": (
        "amend the plan, and give the extract's own names for its columns under “Monitoring”"
    ),
    "as `patient`": "as the “Patient id”",
    "under `negative`": "under “Values that mean it did not”",
    "add it to `negative`": "add it to “Values that mean it did not”",
    "Set `positive` in the plan": "Set “Values that mean the outcome happened”",
}
# What follows these words is the user's own spelling, of a column or a key.
_NAME = re.compile(r"(?<!column )(?<!mean )(?<!unknown key )`(?:(?:data|monitoring)\.)?([^`]+)`")


def field_names(text: str, titles: Mapping[str, str] | None = None) -> str:
    """The message with each key or option that has a field called by its label, and each metric by its title."""
    if text.startswith("--"):  # an error's place
        return FIELDS.get(text, text)
    text = with_titles(without_terminal(text), titles or {})
    for phrase, reworded in _PHRASES.items():
        text = text.replace(phrase, reworded)
    return _NAME.sub(lambda found: f"“{FIELDS[found[1]]}”" if found[1] in FIELDS else found[0], text)
