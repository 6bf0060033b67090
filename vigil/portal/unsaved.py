"""What was typed into a form and not saved, and putting it back into that form."""

import re
from typing import Self
from urllib.parse import unquote, urlsplit

from lxml import html
from markupsafe import escape
from starlette.datastructures import FormData

from evidence.records import Record

FORM_ID, PAGE = "form", "page"
"""The fields that tell a form that is sent again from one that was filled in anew, and the page that it is on."""

_OURS = {"csrf", FORM_ID, PAGE}
_CREDENTIALS = {"password", "old", "new", "again", "code", "old_code"}
_PROSE = ("intended_use", "text", "note", "reason", "statement", "purpose", "regulatory_status", "used_in", "change")
_FORM = re.compile(r"<form\b.*?</form>", re.DOTALL)
_TEXT_BOX = re.compile(r"<textarea[^>]*>([^<]*)")
_NOT_IN_HTML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Unsaved(Record):
    """A form's fields as they were sent, without its files and credentials."""

    action: str
    page: str
    fields: dict[str, list[str]]

    @classmethod
    def of(cls, form: FormData, action: str, page: str) -> Self:
        # A signer types the username anew too.
        left_out = _OURS | _CREDENTIALS | ({"username"} if "password" in form else set())
        fields: dict[str, list[str]] = {}
        for name, value in form.multi_items():
            if isinstance(value, str) and name not in left_out:
                fields.setdefault(name, []).append(_NOT_IN_HTML.sub(" ", value))
        return cls(action=action, page=page, fields=fields)

    @property
    def prose(self) -> list[str]:
        """What was written at length."""
        return [text.strip() for name in _PROSE for text in self.fields.get(name, ()) if text.strip()]

    def is_shown_in(self, page: str) -> bool:
        boxes, typed = "".join(_TEXT_BOX.findall(page)), (value for values in self.fields.values() for value in values)
        return all(escape(text) in boxes for text in self.prose) and all(escape(each.strip()) in page for each in typed)

    def put_into(self, page: str) -> str | None:
        """The page with its form filled in and unfolded, or `None` if it no longer has that form."""
        for found in _FORM.finditer(page):
            if self._is_from(form := html.fragment_fromstring(found[0])):
                self._fill(form)
                before = page[: found.start()]
                if (fold := before.rfind("<details")) > before.rfind("</details>"):
                    before = before[:fold] + re.sub(r"^([^>]*?)( open)?>", r"\1 open>", before[fold:])
                return before + str(html.tostring(form, encoding="unicode")) + page[found.end() :]
        return None

    def _is_from(self, form: html.FormElement) -> bool:
        """Hidden fields tell apart the forms of one address, and a form from what it has become since."""
        addresses = [form.get("action") or self.page, *form.xpath(".//@formaction")]
        hidden = [each for each in form.xpath(".//input[@type='hidden']") if each.name not in _OURS]
        return (
            form.method == "POST"
            and self.action in (unquote(urlsplit(each).path) for each in addresses)
            and all((each.value or "") in self.fields.get(each.name, ()) for each in hidden)
        )

    def _fill(self, form: html.FormElement) -> None:
        left = {name: list(values) for name, values in self.fields.items()}
        for control in form.xpath(".//*[self::input or self::textarea or self::select][not(@readonly)]"):
            sent = left.get(control.name, [])
            if control.tag == "select":
                for option in control.iter("option") if sent else ():
                    option.attrib.pop("selected", None)
                    option.attrib.update({"selected": ""} if option.get("value") in sent else {})
            elif control.get("type") in ("checkbox", "radio"):
                control.checked = control.get("value", "on") in sent
            elif sent and control.get("type") != "password":
                control.value = sent.pop(0)
