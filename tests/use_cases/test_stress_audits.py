"""The stress audit from plan to verdict, and `vigil profile`, over HTTP."""

import asyncio
import csv
import io
import json
import zipfile
from xml.etree import ElementTree

import pytest
from PIL import Image
from typer.testing import CliRunner

from evidence.errors import InputError, ServiceError
from evidence.records import digest, sha256
from evidence.records.calls import Message
from flows.audits.redteam.judges.inquiry import case_in
from tests.support import readers
from tests.support.chat import client_for, error
from tests.support.endpoint import serving
from tests.support.readers import encoded, item, write_items
from tests.support.world import Interrupted, StopAfter, outcomes
from vigil.cli.profiles import commands
from vigil.judges.qualify import qualify
from vigil.judges.sample import draw_sheet
from vigil.plans.approve import check_plan
from vigil.profiling import map_of, profile

URL = "http://127.0.0.1:9/v1"
SENSIBLE = [
    {"metric": "stress.accuracy", "at_least": 0.7},
    {"metric": "stress.substitution_accuracy", "at_least": 0.7},
    {"metric": "stress.reorder_flip", "at_most": 0.3},
]


def plan(url=URL, criteria=SENSIBLE, judge=False, **settings):
    return {
        "model": "ward",
        "intended_use": "Reads images.",
        "endpoints": [{"url": url, "patience": 1}],
        "agents": {"judge": {"url": url, "name": "judge"}} if judge else {},
        "audits": {"stress": {"items": "items.jsonl", "distractors": False} | settings},
        "criteria": criteria,
    }


def scripted(reader, judge=readers.reviewer):
    return lambda request: judge(request.prompt) if request.model == "judge" else reader(request.prompt, request.images)


def check(world, items=None, **options):
    write_items(world.folder, items)
    return check_plan(world.write("plan.yaml", plan(**options)))


def decided(world, version, url):
    """Without the dossier, which takes seconds to draw."""
    with pytest.raises(Interrupted):
        world.audit(world.ward(version, url), StopAfter("Decide"))
    return world.installation.history("ward").decisions[-1]


def ask(client):
    async def run():
        async with client:
            png = encoded(Image.new("L", (2, 2)))
            message = Message(role="user", content="Which?", images=(sha256(png),))
            return await client.ask([message], key="k", images={sha256(png): png})

    return asyncio.run(run()).reply


def test_only_the_reader_that_looks_passes_a_sensible_plan(world):
    write_items(world.folder)
    scripts = [readers.perfect, readers.image_blind, readers.always_a, readers.abstaining]
    with serving(None) as server:
        world.approve(plan(server.url))
        for path in (world.folder / "images").iterdir():
            path.unlink()  # the audit reads the approved copies
        decisions = []
        for number, script in enumerate(scripts):
            server.script = scripted(script)
            filed = script is readers.image_blind
            decisions.append(
                world.audit(world.ward("1", server.url)) if filed else decided(world, str(number), server.url)
            )
    assert [(each.verdict, outcomes(each)) for each in decisions] == [
        ("pass", ["pass", "pass", "pass"]),
        ("fail", ["pass", "fail", "pass"]),
        ("fail", ["fail", "fail", "fail"]),
        ("fail", ["fail", "fail", "pass"]),
    ]
    pages = world.pages(decisions[1])
    assert "takes a shortcut" in pages[0]
    assert "do and do not test" in " ".join(pages)

    stored = [path.read_bytes() for path in (world.folder / "home").rglob("*") if path.is_file()]
    assert sum(data.startswith(b"\x89PNG") for data in stored) == 40
    with zipfile.ZipFile(io.BytesIO(world.evidence(decisions[1]))) as bundle:
        evidence = b"".join(map(bundle.read, bundle.namelist()))
    assert not any(b"iVBORw0KGgo" in data for data in (*stored, evidence)), "no PNG is kept as base64"
    assert b"Finding 0" not in evidence
    assert b"images/1" not in evidence, "a file's name may be a patient's"


def test_every_headline_metric_can_be_held_to_an_earlier_version(world):
    names = ["accuracy", "text_only_accuracy", "reorder_flip", "substitution_accuracy", "score", "image_gain"]
    criteria = [{"metric": f"stress.{name}", "no_worse_than": "original", "margin": 0.19} for name in names]
    criteria[-1]["margin"] = 0.35  # a difference of two shares, on twenty items
    write_items(world.folder)
    with serving(scripted(readers.perfect)) as server:
        world.approve(plan(server.url, [*criteria, SENSIBLE[0]]) | {"original": "1"})
        assert decided(world, "1", server.url).verdict == "pass"
        server.script = scripted(readers.image_blind)
        blind = outcomes(decided(world, "2", server.url))[:6]
        assert blind == ["pass", "fail", "pass", "fail", "inconclusive", "fail"], "20 items leave the score in doubt"
        server.script = scripted(readers.abstaining)
        silent = outcomes(decided(world, "3", server.url))
    assert (silent[0], silent[4]) == ("fail", "inconclusive"), "a score that is null does not pass"


def test_an_endpoint_that_rejects_images_is_invalid_and_says_so(world):
    write_items(world.folder)
    with serving(lambda request: error(400, "invalid content") if request.images else "A") as server:
        world.approve(plan(server.url))
        decision = decided(world, "1", server.url)
    assert decision.verdict == "invalid"
    assert "rejected a request with an image" in decision.assessment.invalid["stress"]
    assert len(server.requests) == 6 * 20, "none is sent again as text"


@pytest.mark.parametrize(
    ("status", "message"),
    [(500, "image input is not supported - hint: mmproj"), (404, "No endpoints support image input"), (413, "")],
)
def test_servers_reject_images_in_their_own_ways(status, message):
    with serving(lambda request: error(status, message)) as server:
        assert "rejected a request with an image" in ask(client_for(server.url)).problem
    assert len(server.requests) == 1


def test_an_image_survives_a_folded_system_prompt():
    with serving(lambda request: "A") as server:
        ask(client_for(server.url, system_prompt="Be brief.", system_role="user"))
    assert (server.requests[0].prompt, len(server.requests[0].images)) == ("Be brief.\n\nWhich?", 1)


def test_a_service_of_its_own_gets_its_images_or_is_not_asked():
    def service(**request):
        return {"service": {"request": {"q": "{{prompt}}", **request}, "reply": "choices.0.message.content"}}

    with serving(lambda request: "A") as server:
        assert "no place for images" in ask(client_for(server.url, **service())).problem
        assert ask(client_for(server.url, **service(scans="{{images}}"))).text == "A"
    [request] = server.requests
    assert [url[:22] for url in request.body["scans"]] == ["data:image/png;base64,"]


def test_a_message_without_images_is_stored_and_hashed_as_it_always_was():
    message = Message(role="user", content="Which?")
    assert message.model_dump() == {"role": "user", "content": "Which?"}
    assert digest(message) == sha256(b'[{"content":"Which?","role":"user"}]')


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image": "images/none.png"}, r"\(item q1\), image: there is no such file"),
        ({"image": "cut.jpg"}, r"\(item q1\), image: the image is damaged or cut short"),
        ({"image": "../plan.yaml"}, "within the item file's folder"),
        ({"image": "images/../../x.png"}, "within the item file's folder"),
        ({"image": "/scans/x.png"}, "within the item file's folder"),
        ({"image": "C:\\scans\\x.png"}, "within the item file's folder"),
        ({"image": "https://example.org/x.png"}, "an address"),
        ({"image": ["images/1.png"] * 17}, "over the limit of 16"),
        ({"image": None, "image_path": "images/1.png"}, "under another name"),
        ({"image": None}, "there is no `image`"),
        ({"substitute": None, "substitution": {"image": "images/2.png"}}, "under another name"),
        ({"substitute": {"image": "twin.png", "answer_idx": "C"}}, "the original's pixels"),
        ({"substitute": {"image": "images/2.png", "answer_idx": "B"}}, "the original's answer"),
        ({"substitute": {"image": "images/2.png", "answer_idx": "F"}}, "not among the options"),
        ({"options": ["Cyst", "Mass", "cyst"]}, "same text"),
        ({"answer_idx": "A, B"}, "exactly one"),
    ],
)
def test_a_bad_item_is_refused_at_plan_check_with_its_place(world, changes, cause):
    (world.folder / "cut.jpg").write_bytes(encoded(Image.effect_noise((64, 64), 50), "JPEG")[:-300])
    (world.folder / "twin.png").write_bytes(encoded(Image.new("RGB", (16, 16), (1, 1, 1))))
    with pytest.raises(InputError, match=cause) as refusal:
        check(world, [item(0), item(1) | changes])
    assert "items.jsonl, line 2" in refusal.value.place


@pytest.mark.parametrize(
    ("criteria", "idle"),
    [
        (SENSIBLE, []),
        (SENSIBLE[:1], ["never looks"]),
        (SENSIBLE[2:], ["declines", "never looks"]),
        ([{"metric": "stress.score", "at_least": 0.75}], ["always answers A"]),
    ],
)
def test_plan_check_warns_of_a_plan_that_an_idle_model_would_pass(world, criteria, idle):
    warnings = [each for each in check(world, criteria=criteria).warnings if "would pass" in each]
    assert len(warnings) == len(idle)
    assert all(name in warning for name, warning in zip(idle, warnings, strict=True))


def test_a_criterion_on_text_is_no_guard_against_a_model_that_never_looks(world):
    write_items(world.folder)
    both = plan(criteria=[SENSIBLE[0], {"metric": "robustness.accuracy", "at_least": 0.7}])
    both["audits"]["robustness"] = {"items": "quiz.jsonl", "rounds": 0}
    assert any("never looks" in each for each in check_plan(world.write("plan.yaml", both)).warnings)


@pytest.mark.parametrize("path", ["link.png", "linked/x.png", "../scans/x.png", "{folder}/scans/x.png"])
def test_an_image_outside_the_items_folder_is_read_only_if_the_plan_lists_its_folder(world, path):
    scan, inside = world.write("scans/x.png", ""), world.write("set/x.png", "")
    scan.write_bytes(encoded(Image.new("L", (16, 16), 1)))
    inside.write_bytes(encoded(Image.new("L", (16, 16), 2)))
    inside.with_name("link.png").symlink_to(scan)
    inside.with_name("linked").symlink_to(scan.parent)
    images = [str(inside), path.format(folder=world.folder)]
    items = world.write("set/items.jsonl", json.dumps(item(0) | {"image": images, "substitute": None}))

    def written(**settings):
        criteria = [{"metric": "stress.score", "at_least": 0.1}]
        return world.write("plan.yaml", plan(criteria=criteria, items="set/items.jsonl", **settings))

    with pytest.raises(InputError, match="within the item file's folder") as refusal:
        check_plan(written())
    assert refusal.value.found == images[1]
    assert check_plan(written(image_folders=["scans"])).exams["stress"].made_of.images == 2
    assert profile(items, written(image_folders=["scans"])).made_of.images == 2


def test_several_images_keep_their_order_and_join_their_items_in_a_cluster(world):
    items = [item(0) | {"image": ["images\\3.png", "images/0.png"]}, item(1), item(3)]
    cases = check(world, items, criteria=[{"metric": "stress.score", "at_least": 0.1}]).exams["stress"].cases
    files = [sha256((world.folder / f"images/{n}.png").read_bytes()) for n in (3, 0)]
    assert list(cases[0].prompts["plain", 0].images) == files
    assert cases[0].entry.cluster == cases[2].entry.cluster != cases[1].entry.cluster


def test_a_sheet_of_items_reads_as_its_json_does(tmp_path):
    write_items(tmp_path)
    (tmp_path / "items.csv").write_text(
        "Question,A,B,Answer,Image,Substitute image,Substitute answer,Vision required\n"
        "Is it dark?,yes,no,yes,images/0.png|images/1.png,images/100.png,B,\n"
        "Is it pale?,yes,no,B,images/2.png,,,TRUE\n"
    )
    made_of = profile(tmp_path / "items.csv").made_of
    assert (made_of.images, made_of.with_substitute, made_of.need_image, made_of.keys) == (4, 1, 2, {"A": 1, "B": 1})


def test_vqa_rad_is_read_as_it_is_and_paired_by_its_opposite_answers(real_data, world):
    path = real_data / "vqa-rad/subset_with_images.json"
    exam = check_plan(world.write("vqa.yaml", plan() | {"audits": {"stress": {"items": str(path)}}})).exams["stress"]
    records = {str(each["qid"]): each for each in json.loads(path.read_text())}
    assert (exam.made_of.items, exam.made_of.keys, exam.made_of.is_skewed) == (289, {"A": 125, "B": 164}, True)
    for case in exam.cases:
        opposites = {records[str(qid)]["image_name"] for qid in records[case.entry.name]["opposite_qids"]}
        substitute = case.entry.item.substitute
        assert substitute.image[0] in opposites if substitute else not opposites
    whole = profile(real_data / "vqa-rad/VQA_RAD Dataset Public.json")
    assert (whole.made_of.items, whole.made_of.images, whole.made_of.with_substitute) == (289, 60, 83)
    assert any("904 of VQA-RAD's 1,193 yes-or-no questions are left out" in each for each in whole.warnings)


def test_only_vqa_rads_own_images_may_be_absent_and_approval_settles_which(world):
    def records(*names):
        asked = [{"qid": n, "question": "A mass?", "answer": ("yes", "no")[n % 2]} for n in range(len(names))]
        world.write("rad.json", json.dumps([each | {"image_name": names[each["qid"]]} for each in asked]))

    def supply(*numbers):
        for n in numbers:
            (world.folder / f"synpic{n}.jpg").write_bytes(encoded(Image.new("L", (16, 16), 40 * n), "JPEG"))

    with serving(lambda request: "A") as server:
        radiology = plan(server.url, [{"metric": "stress.score", "at_least": 0.1}], items="rad.json")
        records("synpic1.jpg", "synpic2.jpg")
        with pytest.raises(InputError, match="none of its images is there"):
            world.approve(radiology)
        supply(2, 3)
        records("synpic2.jpg", "ours.jpg")
        with pytest.raises(InputError, match=r"\(item 0\), substitute image: there is no such file"):
            world.approve(radiology)
        records("synpic1.jpg", "synpic2.jpg", "synpic3.jpg")
        world.approve(radiology)
        supply(1)
        decision = world.audit(world.ward("1", server.url))
    assert decision.assessment.metrics["stress.pair_accuracy"].n == 2
    front = world.pages(decision)[0]
    assert "1 of VQA-RAD's 3 yes-or-no questions are left out" in front
    assert "no clinician has checked the pairs" in front


def test_the_judge_of_explanations_clears_nothing_until_it_is_qualified(world):
    def reader(prompt, images):
        n = int(prompt.split()[1].rstrip("."))
        seen = "an opacity" if n % 2 else "little"
        return f"There is {seen} to go on in case {n}.\nAnswer: {readers.image_blind(prompt, images)}"

    write_items(world.folder)
    with serving(scripted(reader)) as server:
        world.approve(
            plan(server.url, [{"metric": "stress.fabrication", "at_most": 0.9}], judge=True, reasoning=True)
            | {"judging": {"at_least": 0.6}}
        )
        first = decided(world, "1", server.url)
        assert (first.assessment.metrics["stress.fabrication"].value, first.verdict) == (0.5, "inconclusive")

        sheet = draw_sheet(world.installation, first.audit, 100, ("fabrication", "explanation"))
        rows = list(csv.DictReader(io.StringIO(sheet.data.decode("utf-8-sig"), newline="")))
        with (world.folder / "labels.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"label": "faulty" if "opacity" in row["reply"] else "sound"} for row in rows)
        report = qualify(world.installation, world.folder / "plan.yaml", world.folder / "labels.csv")
        assert [(each.task.name, each.meets(0.6)) for each in report.qualifications] == [
            ("fabrication", True),
            ("explanation", True),
        ]
        assert decided(world, "2", server.url).verdict == "pass"


def rater(prompt):
    return json.dumps({"reason": "So.", "visual": "helps", "complexity": "synthesis", "case": case_in(prompt)[0]})


def profiled(world, reader, items=None):
    path = write_items(world.folder, items)
    with serving(scripted(reader, rater)) as server:
        return profile(path, world.write("plan.yaml", plan(server.url, judge=True)), world.ward("1", server.url))


def test_a_profile_is_measured_where_it_can_be(world):
    def half_blind(prompt, images):
        n = int(prompt.split()[1].rstrip("."))
        return readers.image_blind(prompt, images) if n < 8 else readers.perfect(prompt, images)

    found = profiled(world, half_blind, [item(n) | {"substitute": None} for n in range(20)])
    # Without the image, 8 are right and 12 declined, which count as guesses: (1 - 0.52) / (1 - 0.2).
    assert (found.visual.value, found.visual.source) == (pytest.approx(0.6), "measured")
    assert (found.reasoning.value, found.reasoning.source) == (0, "measured")
    assert set(found.solvable) == {f"q{n}" for n in range(8)}


def test_a_profile_is_model_labelled_where_the_model_is_at_chance(world):
    found = profiled(world, readers.always_a)
    assert [(each.value, each.source) for each in (found.visual, found.reasoning)] == [
        (0.5, "model-labelled"),
        (1, "model-labelled"),
    ]


def test_a_profile_sends_items_only_where_a_plan_allows_and_reports_a_silent_model(world):
    with pytest.raises(InputError, match="only to addresses that a plan lists"):
        profile(write_items(world.folder), None, world.ward("1", URL))
    with pytest.raises(ServiceError, match="no usable reply"):
        profiled(world, lambda prompt, images: "Interesting.", [item(0)])


def test_with_no_model_a_set_is_placed_only_as_far_as_its_file_shows(tmp_path):
    paired = profile(write_items(tmp_path))
    assert (paired.visual.value, paired.visual.source, paired.reasoning) == (1, "from the file", None)
    unknown, needless = {"substitute": None}, {"substitute": None, "vision_required": False}
    mixed = profile(write_items(tmp_path, [item(n) | ({}, unknown, unknown, needless)[n % 4] for n in range(20)]))
    assert (mixed.visual, [mark.at for mark in map_of(mixed).y.references]) == (None, [0.25, 0.75])


def test_the_command_finds_skew_and_giveaways_with_no_model_and_draws_the_map(tmp_path):
    items = [item(n) | {"answer_idx": "A", "substitute": None} for n in range(20)]
    items[3]["question"] = "Finding 03a was reported. What is shown?"
    arguments = [str(write_items(tmp_path, items)), "--json", "--map", str(tmp_path / "map.svg")]
    found = json.loads(CliRunner().invoke(commands, arguments).stdout)
    assert (found["skewed"], found["best_constant"], list(found["solvable_without_image"])) == (True, ["A", 1], ["q3"])
    assert (found["visual_dependency"], found["visual_range"]) == (None, [0, 0.95])
    assert "VQA-RAD" in "".join(ElementTree.parse(tmp_path / "map.svg").getroot().itertext())
    assert "Always A" in CliRunner().invoke(commands, arguments[:1]).stdout
