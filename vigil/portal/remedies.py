"""Messages name commands, and a page's reader has no terminal. Pages say what to press, or whom to ask."""

import re

_SERVICE_COMPARES = "The service compares it again, unless a later version is in use."
REMEDIES = {
    # What the service does by itself.
    "Audit it with `vigil audit` or `vigil watch --once`.": (
        "The service audits each version that is handed in or registered."
    ),
    "`vigil serve` or `vigil due` audits it again.": "The service audits it again.",
    "`vigil audit` compares it again.": _SERVICE_COMPARES,
    "`vigil audit` measures it again.": _SERVICE_COMPARES.replace("compares", "measures"),
    "`vigil due` or the service will": "the service will",
    # What the portal can do.
    "Audit it anew, with `vigil audit --again`.": (
        "If it was handed in, press “Audit it again” on its page. If not, ask the operator to audit it anew."
    ),
    "`vigil audit --again` compares the two.": (
        "To compare the two, press “Audit it again” on its page or, if it was not handed in, ask the operator."
    ),
    "Audit it first, with `vigil audit`.": "Press “Hand in a version” on the model's page first.",
    "Approve one with `vigil plan approve PLAN --by NAME`; `vigil init` writes a starting plan.": (
        "Press “Add a model” to write one."
    ),
    "Use `vigil ingest` and `vigil monitor`, or approve a plan with `criteria` of its own.": (
        "Press “Record go-live” and then “Upload an extract”, or approve a plan with limits before release."
    ),
    "Take its predictions in with `vigil ingest`, or record it with `vigil release`.": (
        "Press “Record go-live” or “Upload an extract” on its page."
    ),
    "`vigil release` records it.": "Press “Record go-live” on its page.",
    "No version is; `vigil release` records one.": "No version is. Press “Record go-live” on a version's page.",
    "by `vigil release` or the registry's alias": "by a recorded go-live or the registry's alias",
    "with `vigil ingest --revert`": "in an extract with “It takes back events, or an earlier correction”",
    "`vigil history MODEL` lists the ids.": "The model's page lists its audits.",
    "Its page and `vigil documents` list them.": "Its page lists them.",
    "`vigil outcomes AUDIT` and the audit's page list them.": "The audit's page lists them.",
    " in the portal or with `vigil account confirm`": "",
    ", in the portal or with `vigil sign`": "",
    "the text that `vigil init` wrote": "the starter's text",
    "since `vigil init` could not tell it": "since vigil could not tell it",
    # What takes a terminal.
    "If it was started with `vigil audit` and stopped, run that command again.": (
        "If it was started at a terminal and stopped, ask the operator to start it again."
    ),
    "until `vigil judge qualify` has qualified": "until the operator has qualified",
    "use `vigil judge sample`": "ask the operator to run `vigil judge sample`",
    "Use `vigil plan submit`.": "Ask the operator to run `vigil plan submit`.",
    "Have an engineer submit this plan with": "Ask the operator to submit this plan with",
    "Check VIGIL_DATABASE_URL and": "Ask the operator to check VIGIL_DATABASE_URL and",
    "Set the token's variables. To go back to a key on disk,": (
        "Ask the operator to set the token's variables or, to go back to a key on disk,"
    ),
    "Run `vigil ": "Ask the operator to run `vigil ",
}
_ANY = re.compile("|".join(map(re.escape, REMEDIES)))


def without_terminal(text: str) -> str:
    """The message with each remedy as the reader of a page can follow it."""
    return _ANY.sub(lambda found: REMEDIES[found[0]], text)
