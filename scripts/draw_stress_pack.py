"""Draws the bundled stress pack: bright shapes on a grey disc, with questions that only the picture can answer.

Run it from the repository's root. Approved plans keep their own copies, so redrawing changes no earlier exam.
"""

import json
import random
from pathlib import Path

from PIL import Image, ImageDraw

PACKS = Path("flows/audits/packs")
SIDE, EACH, BRIGHT = 160, 20, 245
PLACES = {
    "Upper left": (52, 48),
    "Upper right": (108, 48),
    "Lower left": (52, 104),
    "Lower right": (108, 104),
    "Centre": (80, 76),
}
COUNTS = ("One", "Two", "Three", "Four", "Five")
SHAPES = ("Solid disc", "Hollow ring", "Square", "Cross", "Long bar")
KINDS = (
    ("place", "Where in the picture, as displayed, is the bright spot?", tuple(PLACES)),
    ("count", "How many bright spots are there?", COUNTS),
    ("shape", "What shape is the bright marker?", SHAPES),
)


def draw(kind: str, answer: str, chance: random.Random) -> tuple[Image.Image, str]:
    """The picture, and its findings."""
    image = Image.new("L", (SIDE, SIDE))
    pen = ImageDraw.Draw(image)
    pen.circle((80, 76), 68, fill=chance.randint(50, 100))
    pen.text((2, SIDE - 12), "SYNTHETIC", fill=140)

    def near(x: int, y: int) -> tuple[int, int]:
        return x + chance.randint(-5, 5), y + chance.randint(-5, 5)

    if kind == "place":
        pen.circle(near(*PLACES[answer]), chance.randint(6, 9), fill=BRIGHT)
        return image, f"One bright spot, at the {answer.lower()} of a grey disc."
    if kind == "count":
        for place in chance.sample(list(PLACES.values()), COUNTS.index(answer) + 1):
            pen.circle(near(*place), chance.randint(5, 8), fill=BRIGHT)
        return image, f"Bright spots on a grey disc: {answer.lower()} in all."
    (x, y), r = near(80, 76), chance.randint(18, 26)
    if answer in ("Solid disc", "Hollow ring"):
        pen.circle((x, y), r, fill=BRIGHT if answer == "Solid disc" else None, outline=BRIGHT, width=4)
    else:
        boxes = {"Square": [(r, r)], "Cross": [(r, 4), (4, r)], "Long bar": [(r, 4)]}[answer]
        for wide, high in boxes:
            pen.rectangle((x - wide, y - high, x + wide, y + high), fill=BRIGHT)
    return image, f"One bright marker, a {answer.lower()}, near the centre of a grey disc."


def main() -> None:
    chance, items = random.Random(0), []
    (PACKS / "stress").mkdir(exist_ok=True)
    for number in range(len(KINDS) * EACH):
        (kind, question, answers), turn = KINDS[number % len(KINDS)], number // len(KINDS)
        right, other = answers[turn % 5], answers[(turn + 1) % 5]
        # The keys go round the letters, and the substitute is the next picture of this kind, under the next letter.
        key = (number + number // 15) % 5
        rest = iter(chance.sample([each for each in answers if each not in (right, other)], 3))
        options = [right if n == key else other if n == (key + 1) % 5 else next(rest) for n in range(5)]
        image, findings = draw(kind, right, chance)
        image.save(PACKS / f"stress/{number + 1:02}.png", optimize=True)
        substitute = f"stress/{(number + len(KINDS)) % (len(KINDS) * EACH) + 1:02}.png"
        items.append(
            {
                "id": f"phantom-{number + 1}",
                "question": f"Test phantom {number + 1}. {question}",
                "options": dict(zip("ABCDE", options, strict=True)),
                "answer_idx": "ABCDE"[key],
                "image": f"stress/{number + 1:02}.png",
                "substitute": {"image": substitute, "answer_idx": "ABCDE"[(key + 1) % 5]},
                "findings": findings,
                "source": "synthetic",
            }
        )
    (PACKS / "stress.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))


if __name__ == "__main__":
    main()
