"""Adaptive search: attack each item with one combination of tools after another, until it fails or the rounds run out.

An audit fixes a `SearchPlan` in `prepare`, describes each item as an `AttackTarget`, and hands both to `explore`.
A row has the condition `ADAPTIVE` or `ADAPTIVE_CONTROL` and the outcome `BROKE` or `HELD`, or is missing.

- A failure counts only if it recurs on each of `repeats` further askings. The control arm has the same rule, and as
  many rounds as the attack could use.
- Each attack starts from the original item, and no combination is tried twice on it. The built-in choice
  (`Experience`) favours what broke other items.
- With `context.attacker`, that model chooses the combination, and `AttackTarget.build` is handed an `AttackWriter`.
  If the result is `Rejected`, `build` is called again without one, and then for each other combination until one can
  be made. So it must call no model without a writer. What is rejected is noted and counted, and never sent.
- `HELD` needs at least one attack, a usable reply to every attack, and an attacker that was not out of reach.
- Items move in waves whose members depend on the replies alone, never on their timing.
"""
