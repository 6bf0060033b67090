"""Known-answer checks of this installation, and the sealed report of them. Start at `report.py`."""
