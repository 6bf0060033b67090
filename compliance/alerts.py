"""Sending an alert to one Apprise address."""

import logging
import re

from evidence.outbox import Alert


class Target:
    def __init__(self, url: str, number: int) -> None:
        import apprise

        # Its log lines quote addresses, which hold tokens; for the same reason a target is named by its place.
        logging.getLogger("apprise").disabled = True
        self.url = url
        self._sender = apprise.Apprise()
        self._usable = bool(self._sender.add(url))
        scheme = re.match(r"[a-z0-9]{2,12}(?=://)", url)
        note = (scheme[0] if scheme else "") if self._usable else "not an Apprise URL"
        self.name = f"address {number} of VIGIL_ALERT_URLS ({note})"

    def send(self, alert: Alert) -> bool:
        if not self._usable:
            return False
        # As text, so that a target that reads HTML or Markdown gets it escaped.
        return bool(self._sender.notify(title=alert.title, body=alert.body, body_format="text", notify_type="warning"))
