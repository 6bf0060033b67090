"""Audits from a team's own packages. `vigil.audits` is what their authors import.

Their code is trusted as vigil's is, and runs in its process. What is guarded against is their mistakes.
"""
