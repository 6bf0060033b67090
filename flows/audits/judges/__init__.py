"""Judges. `inquiry` is the one way to ask one anything; `statements` and `bench` are what they are asked."""

from flows.audits.judges.inquiry import Inquiry, Instructions, Ruling
from flows.audits.judges.statements import StatementCheck

__all__ = ["Inquiry", "Instructions", "Ruling", "StatementCheck"]
