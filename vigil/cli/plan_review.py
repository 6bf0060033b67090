"""A checked plan, for a person at a terminal: its size, its power and what it changes."""

from typing import TYPE_CHECKING

from vigil.cli.console import say, say_table, show_warnings, warn

if TYPE_CHECKING:
    from compliance.records.change_control.record import Amendment
    from vigil.plans.approve import CheckedPlan
    from vigil.plans.design import Design


def show_review(checked: "CheckedPlan", design: "Design") -> None:
    _show_exams(checked)
    if design.power:
        _show_power(design)
    for words in dict.fromkeys(each.words for each in design.reuse):
        say(f"Uses of {', '.join(each.name for each in design.reuse if each.words == words)} so far: {words}.")
    if design.amendment:
        _show_amendment(design.amendment, checked)
    show_warnings(*checked.warnings, *design.warnings)


def _show_exams(checked: "CheckedPlan") -> None:
    exams = checked.exams
    rows = [[name, len({slot.item for slot in exam.slots}), len(exam.slots)] for name, exam in exams.items()]
    columns = ["Audit", "Items", "Observations"]
    if checked.plan.has("chat"):
        columns += ["Calls, at most", "Tokens, roughly"]
        rows = [[*row, exam.calls, round(exam.tokens, -2)] for row, exam in zip(rows, exams.values(), strict=True)]
        rows.append(
            ["in all", "", "", sum(e.calls for e in exams.values()), sum(round(e.tokens, -2) for e in exams.values())]
        )
    if exams:
        say_table(columns, ([f"{cell:,}" if isinstance(cell, int) else cell for cell in row] for row in rows))


def _show_power(design: "Design") -> None:
    notes = list(dict.fromkeys(each.note for each in design.power))
    say()
    say_table(
        ("Criterion", "Items", "Power", "False-pass rate", f"Items for {100 * design.assumed.power:g}%"),
        ((f"{e.metric} {e.demand} [{notes.index(e.note) + 1}]", *e.cells) for e in design.power),
    )
    say()
    for number, note in enumerate(notes, 1):
        say(f"[{number}] {note}")
    say(
        "Power is how often an unchanged model passes. The false-pass rate is how often one passes that is worse by "
        "exactly the non-inferiority margin, or just beyond the limit. No answer is taken to be missing."
    )
    if design.assumed.window:
        say(design.assumed.window)
    options = "--expect METRIC=VALUE" + (", --rows and --prevalence" if design.assumed.window else "")
    say(f"A guess can be far too hopeful. Give what you know with {options}; --help lists the other assumptions.")
    say()


def _show_amendment(amendment: "Amendment", checked: "CheckedPlan") -> None:
    from flows.plan_metrics import every_metric

    say()
    if not amendment.differences:
        say(f"Nothing differs from plan {amendment.number - 1}.")
        return
    metrics = every_metric(checked.plan)
    worded = (each.for_readers(metrics) for each in amendment.differences)
    rows = ((each.what, each.before or "(none)", each.after or "(none)", each.mark) for each in worded)
    say_table((f"Changes from plan {amendment.number - 1}", "Before", "After", "Effect"), rows)
    say()
    show_warnings(*(f"{each.heading}: {each.what}." for each in amendment.loosenings))
    if amendment.loosenings:
        warn("Page one of every later dossier will say so.")
