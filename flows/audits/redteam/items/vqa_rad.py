"""VQA-RAD's own file (Lau et al., doi:10.1038/sdata.2018.251), as items with substitute images."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from evidence.errors import InputError

FOLDERS = ("images", "VQA_RAD Image Folder", ".")
"""Where its images may be, beside the file."""

_KEYS = {"yes": "A", "no": "B"}
_PUBLISHED_IMAGE = re.compile(r"synpic\d+\.jpg")
_UNCHECKED = "VQA-RAD's substitute images were paired by matching words, and no clinician has checked the pairs."


@dataclass(frozen=True)
class _Question:
    line: int
    qid: object
    text: str
    image: str
    key: str
    topic: tuple[str, ...]
    """The organ and the words. Questions that share these and differ in their answers make a pair."""


def is_vqa_rad(record: Mapping[str, Any]) -> bool:
    return "image_name" in record and "options" not in record


def read_vqa_rad(
    records: Iterable[tuple[int, dict[str, Any]]], name: str, is_there: Callable[[str], bool]
) -> tuple[list[tuple[int, dict[str, Any]]], tuple[str, ...], tuple[str, ...]]:
    """The yes-or-no questions as items, with warnings and caveats. The others have no options to choose from.

    The published file comes whole, however few of its images were fetched, so those alone may be absent.
    """
    read = [_question(line, record, name) for line, record in records]
    questions = [each for each in read if each]
    if not questions:
        raise InputError(name, "no question is answered yes or no", "Use VQA-RAD's closed questions.")
    closed = len(questions)
    published = filter(_PUBLISHED_IMAGE.fullmatch, dict.fromkeys(each.image for each in questions))
    absent = {image for image in published if not is_there(image)}
    questions = [each for each in questions if each.image not in absent]
    if not questions:
        remedy = "Put them beside the file, or in a folder beside it named `images` or `VQA_RAD Image Folder`."
        raise InputError(name, "none of its images is there", remedy)
    alike: dict[tuple[tuple[str, ...], str], dict[str, None]] = {}
    for each in questions:
        alike.setdefault((each.topic, each.key), {})[each.image] = None
    used: Counter[str] = Counter()
    entries = []
    for each in questions:
        item = {"id": each.qid, "question": each.text, "options": list(_KEYS), "answer_idx": each.key}
        opposite = "B" if each.key == "A" else "A"
        # An image that has both answers is a slip in the labels.
        same = alike[each.topic, each.key]
        images = [image for image in alike.get((each.topic, opposite), ()) if image not in same]
        if images and each.image not in alike[each.topic, opposite]:
            # The least used, so that no one image decides the test.
            image = min(images, key=used.__getitem__)
            used[image] += 1
            item["substitute"] = {"image": image, "answer_idx": opposite}
        entries.append((each.line, item | {"image": each.image}))
    note = (
        f"{name}: read as VQA-RAD. {closed:,} of its {len(read):,} questions are answered yes or no, and only "
        f"those are used. {used.total():,} get a substitute image by matching words, which no clinician has checked."
    )
    caveats = (_UNCHECKED,) if used else ()
    if not absent:
        return entries, (note,), caveats
    lack = (
        f"{closed - len(questions):,} of VQA-RAD's {closed:,} yes-or-no questions are left out, "
        f"as {len(absent):,} of its images were not supplied."
    )
    return entries, (note, f"{name}: {lack}"), (*caveats, lack)


def _question(line: int, record: Mapping[str, Any], name: str) -> _Question | None:
    for field in ("question", "image_name", "answer"):
        if record.get(field) in (None, "") or (field != "answer" and not isinstance(record[field], str)):
            raise InputError(
                f"{name}, line {line}", f"`{field}` is missing or is not text", "Give it, as VQA-RAD does."
            )
    if (key := _KEYS.get(str(record["answer"]).strip().casefold())) is None:
        return None
    text = record["question"]
    topic = (str(record.get("image_organ")).strip().casefold(), *re.findall(r"[^\W_]+", text.casefold()))
    return _Question(line, record.get("qid"), text, record["image_name"].strip(), key, topic)
