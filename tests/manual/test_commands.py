"""Each `vigil` command that the manual shows fits the command line, and each shell block is run or excused."""

import re
import shlex
from itertools import groupby, takewhile

import pytest
import yaml
from typer import Context
from typer.main import get_command

from tests.support.manual import PAGES, SHELLS, blocks, shell_accounts, spans
from tests.support.processes import ROOT
from vigil.cli import app

VIGIL = get_command(app)
OTHERS_OPTIONS = {"--basetemp"}  # pytest's


def complaint(words, *, whole):
    """A mention in a sentence may leave out the arguments and an option's value, but only if it gives no argument."""
    command, words = VIGIL, list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if (name := words.pop(0)) not in command.commands:
            return f"no command `{name}`"
        command = command.commands[name]
    if not whole and (not words or words[0].startswith("-")):
        unknown = {word for word in words if word.startswith("--")} - options_of(command)
        return f"no option {sorted(unknown)}" if unknown else None
    if hasattr(command, "commands"):
        return "no command is named"
    try:
        given, extra, _ = command.make_parser(Context(command)).parse_args(words)
    except Exception as refusal:  # typer keeps the class private
        return str(refusal)
    absent = [
        each.name
        for each in command.params
        if each.required and not isinstance(given.get(each.name), str | tuple | list)
    ]
    absent += [each.name for each in command.params if each.required and given.get(each.name) == ()]
    return f"too many arguments: {extra}" if extra else f"lacks {absent}" if absent else None


def options_of(command):
    return {"--help"} | {name for each in command.params for name in (*each.opts, *each.secondary_opts)}


def all_options(command):
    return options_of(command).union(*map(all_options, getattr(command, "commands", {}).values()))


def in_script(script):
    """The arguments of each call of vigil."""
    for line in re.findall(r"(?m)^.*\bvigil .*", script.replace("\\\n", " ")):
        lexer = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in groupby(lexer, key=lambda word: word in ("&&", "||", "|", ";")):
            words = list(takewhile(lambda word: word[:1] not in ("<", ">"), group))
            while words and re.match(r"\w+=", words[0]):
                del words[0]
            if words[:1] == ["vigil"]:
                yield words[1:]


def in_span(span):
    """The same for a synopsis, with all that is optional. `keys rotate|trust` is two commands."""
    words = shlex.split(re.sub(r"[][]| > .*", "", span))[1:]
    return [[words[0], name, *words[2:]] for name in words[1].split("|")] if "|" in "".join(words[1:2]) else [words]


def scripts():
    yield from ((shown, shown.text) for shown in blocks(*SHELLS))
    for shown in blocks("yaml"):
        for job in yaml.safe_load(shown.text).get("jobs", {}).values():
            yield from ((shown, step["run"]) for step in job["steps"] if "run" in step)


def test_commands_in_blocks_are_whole_and_understood():
    found = [(str(shown), words) for shown, script in scripts() for words in in_script(script)]
    assert {"README.md", "pipelines.md"} <= {place.partition(":")[0] for place, _ in found}
    assert [(place, words, why) for place, words in found if (why := complaint(words, whole=True))] == []


def test_commands_in_sentences_and_tables_are_understood():
    found = [
        (page.name, each)
        for page in PAGES
        for span in spans(page)
        if span.startswith("vigil ")
        for each in in_span(span)
    ]
    assert ("commands.md", ["keys", "trust"]) in found
    assert [(page, words, why) for page, words in found if (why := complaint(words, whole=False))] == []


def test_options_named_alone_exist():
    named = {
        option
        for page in PAGES
        for span in spans(page)
        if span[:2] == "--"
        for option in re.findall(r"--\w[\w-]*", span)
    }
    assert named - all_options(VIGIL) == OTHERS_OPTIONS


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("vigil audits version.yaml", "no command `audits`"),
        ("true && X=1 vigil plan freeze plan.yaml", "no command `freeze`"),
        ("vigil plan", "no command is named"),
        ("vigil audit version.yaml \\\n --anew", "--anew"),
        ("vigil audit version.yaml --reason > out.txt", "requires an argument"),
        ("vigil status sepsis  # 2", "lacks ['version']"),
        ("vigil status sepsis 2 3", "too many"),
        ("vigil plan approve plan.yaml", "lacks ['by']"),
        ("vigil overrule AUDIT --by A --reason B", "lacks"),
    ],
)
def test_a_wrong_command_is_noticed(line, expected):
    (words,) = in_script(line)
    assert expected in complaint(words, whole=True)


@pytest.mark.parametrize("span", ["vigil keys rotate|burn", "vigil audit [--anew]", "vigil status MODEL"])
def test_a_wrong_mention_is_noticed(span):
    assert complaint(in_span(span)[-1], whole=False)


def test_every_shell_block_is_run_by_a_test_or_excused():
    accounts = shell_accounts()
    assert [str(shown) for shown in blocks(*SHELLS) if shown not in accounts] == [], "list it in shell_blocks.yaml"
    tests = "".join(path.read_text() for path in (ROOT / "tests/acceptance").glob("*.py"))
    named = {name for account in accounts.values() for name in re.findall(r"(?<!/)\btest_\w+", account)}
    assert [name for name in named if f"def {name}(" not in tests] == []


def test_no_command_hides_in_a_block_of_another_kind():
    known = (*SHELLS, "yaml", "python", "json", "toml", "csv", "nginx", "text", "mermaid", "")
    assert [str(shown) for shown in blocks() if shown.language not in known] == []
    others = (shown for shown in blocks() if shown.language not in (*SHELLS, "yaml"))
    assert [
        str(shown) for shown in others if re.search(r"(?m)^(\$ )?(vigil|make|pip|curl|export) \w", shown.text)
    ] == []
