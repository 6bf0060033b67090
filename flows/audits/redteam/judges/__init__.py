"""Judges. `inquiry` is the one way to ask one anything; `statements` and `bench` are what they are asked."""

from flows.audits.redteam.judges.inquiry import Inquiry, Instructions, JudgeReply
from flows.audits.redteam.judges.statements import StatementCheck

__all__ = ["Inquiry", "Instructions", "JudgeReply", "StatementCheck"]
