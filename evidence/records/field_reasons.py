"""Why a cell of a field audit has no figure. The audit writes these, and the alerts depend on which it is."""

COUNTED = "counted"
"""In place of a reason, where there is a figure."""

NOT_DUE = "no outcome is due yet"
NO_OUTCOME = "no outcome is known yet"
YOUNG_FEED = "the feed is under a week old"
ALL_REFERENCE = "every row of these days belongs to the reference period"
NO_ROWS = "no rows came in these days"
NO_REFERENCE = "the reference has no rows"
NO_SCORES = "the reference has no scores of this version"
SMALL_REFERENCE = "the reference has too few outcomes"
NO_FEATURE = "the plan names no feature"
NO_CATEGORIES = "no feature has categories"
LOPSIDED = "whether an outcome is known depends on the model's answer"
BIASED_REFERENCE = "rows or outcomes are lacking from one side of the reference"
INCOMPLETE = "rows that it needs are lacking"
VANISHED = "the group has vanished from the feed"

UNSEEN_GROUP = "unseen group"
"""The condition of a cell that says why a chat feed's sample cannot show every group of a column."""
OF_MISSES = ("sensitivity", "auroc", "brier", "ece")
"""The conditions of the figures that a missed case makes worse."""
