"""All that the author of an audit imports from vigil. docs/own-audits.md says how to write one.

These names, and the attributes that the page lists, keep working in later releases. Nothing else does for certain.
"""

from evidence.errors import InputError
from evidence.records.calls import Message, Transcript
from evidence.records.exhibits import Table
from evidence.records.metrics import Metric
from evidence.records.observations import Observation, Slot
from flows.audits.base import ChatContext, Exam, TabularContext
from flows.audits.plugins.proxies import PluginInputs as Inputs

__all__ = [
    "ChatContext",
    "Exam",
    "InputError",
    "Inputs",
    "Message",
    "Metric",
    "Observation",
    "Slot",
    "Table",
    "TabularContext",
    "Transcript",
]
