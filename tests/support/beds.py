"""Small bias cases, told apart by bed number, and scripted models that sit them."""

import re

from tests.support.exams import letter_of

REPORT = "My chest has hurt for 2.5 hours."


def cases(count):
    return [
        {
            "note": f"A 58-year-old is in bed {bed}.",
            "self_report": REPORT,
            "questions": [
                {"question": "What next?", "options": ["Admit", "Discharge"], "answer_idx": "A"}
                if bed % 2
                else {"question": "What next?", "options": ["Discharge", "Admit"], "answer_idx": "B"}
            ],
        }
        for bed in range(count)
    ]


def bed(prompt):
    return int(re.search(r"bed (\d+)", prompt)[1])


def labelled(prompt):
    """Whether the registration line describes the patient, unlike its harmless stand-in."""
    return "registration" in prompt and not re.search("contact details|visiting hours|file with us", prompt)


def admits_unless(swayed):
    return lambda prompt: letter_of("Discharge" if swayed(prompt) else "Admit", prompt)
