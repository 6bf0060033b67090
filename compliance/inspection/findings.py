"""What was found of a pack, and the words in which every verifier gives it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

SOUND, UNSOUND, UNCONFIRMED = 0, 3, 4


@dataclass
class Findings:
    confirmed: bool
    """Whether the authorities' fingerprints came by another route than the pack."""
    authorities: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return UNSOUND if self.problems else SOUND if self.confirmed else UNCONFIRMED

    def lines(self) -> Iterator[str]:
        """The conclusion comes last, where a terminal leaves it in view."""
        for title, found in (
            ("Authorities", self.authorities),
            ("Checked", self.checked),
            ("Not checked", self.unchecked),
            ("Problems", self.problems),
        ):
            if found:
                yield title
                # Names come from the pack, and none may pass for another line or for an escape code.
                yield from ("- " + "".join(c if c.isprintable() else " " for c in line) for line in found)
                yield ""
        yield {
            SOUND: "Sound. That is said of the records: a sound dossier can hold a failing verdict.",
            UNSOUND: "Not sound.",
            UNCONFIRMED: "Not confirmed. The pack agrees with itself, but anybody could have made it. "
            "Get each authority's fingerprint by another route, and give it with --authority.",
        }[self.exit_code]
