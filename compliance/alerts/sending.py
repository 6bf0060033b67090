"""Sending an alert to one Apprise address."""

import logging
import re
from urllib.parse import quote

from evidence.errors import InputError
from evidence.stores.outbox import Notice


class AlertAddress:
    def __init__(self, url: str, number: int, setting: str = "VIGIL_ALERT_URLS") -> None:
        import apprise

        # Its log lines quote addresses, which hold tokens; for the same reason a target is named by its place.
        logging.getLogger("apprise").disabled = True
        self.url = url
        self._sender = apprise.Apprise(asset=apprise.AppriseAsset(app_id="vigil", app_desc="vigil", image_url_mask=""))
        self.usable = bool(self._sender.add(url))
        scheme = re.match(r"[a-z0-9]{2,12}(?=://)", url)
        note = (scheme[0] if scheme else "") if self.usable else "not an Apprise URL"
        self.name = f"address {number} of {setting} ({note})"

    @property
    def recipients(self) -> list[str]:
        """Everyone whom a mail address reaches."""
        return [
            address
            for service in self._sender
            for address in (
                *(address for _, address in getattr(service, "targets", ())),
                *getattr(service, "cc", ()),
                *getattr(service, "bcc", ()),
            )
        ]

    def send(self, notice: Notice) -> bool:
        if not self.usable:
            return False
        # As text, so that a target that reads HTML or Markdown gets it escaped.
        kind = "failure" if notice.urgent else "warning"
        sent = self._sender.notify(title=notice.title, body=notice.body, body_format="text", notify_type=kind)
        return bool(sent)


def mailbox(url: str, recipient: str) -> AlertAddress:
    """The address that reaches this one person through VIGIL_MAIL_URL. Nothing is contacted yet."""
    if url.startswith(("mailto://", "mailtos://")):
        address = AlertAddress(f"{url}{'&' if '?' in url else '?'}to={quote(recipient)}", 1, "VIGIL_MAIL_URL")
        if address.recipients == [recipient]:
            return address
    cause = "this is not an Apprise mail URL that would reach the account's owner alone"
    remedy = "Write it like mailtos://user:password@smtp.example.org?from=vigil@example.org, with no recipient."
    raise InputError("VIGIL_MAIL_URL", cause, remedy)
