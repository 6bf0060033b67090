"""An endpoint as a plan describes it: extra parameters, and a service with JSON of its own."""

import re
from pathlib import Path

import pytest

from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Source
from evidence.records.endpoints import Endpoint
from registry.runtimes.chat.replies import CUT_OFF, EMPTY, MALFORMED
from tests.support.chat import in_turn, numbered, said, talk, user
from tests.support.endpoint import Raw

ANSWER = Raw(body={"data": {"answers": [{"text": "No."}]}})
CONVERSATION = [said("system", "Be brief."), *user("Whose?"), said("assistant", "Why?"), *user("Audit.")]


def written(text):
    """The settings of an endpoint that was read from YAML, approved, and read back."""
    endpoint = parse_yaml(Source("plan.yaml", f"url: http://127.0.0.1/v1\n{text}".encode())).read(Endpoint)
    stored = Endpoint.model_validate_json(endpoint.model_dump_json())
    assert stored == endpoint
    return stored.model_dump(exclude={"url"})


def service(request, more=""):
    return written(f"service:\n  reply: data.answers.0.text\n  request: {request}\n{more}")


def test_parameters_get_their_json_types():
    settings = written("""
temperature: null
parameters:
  seed: 7
  top_p: 0.9
  user: '"7"'
  stop: [END, "007"]
  logit_bias: null
  chat_template_kwargs: {enable_thinking: false}
""")
    result = talk(in_turn("B"), **settings)
    sent = {name: value for name, value in result.requests[0].body.items() if name not in ("model", "messages")}
    assert sent == {
        "seed": 7,
        "top_p": 0.9,
        "user": "7",
        "stop": ["END", "007"],
        "logit_bias": None,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    assert result.reply.parameters == sent


def test_a_block_of_json_keeps_its_types_exactly():
    settings = service('|\n    {"q": "{{prompt}}", "ward": "12", "k": 3}', "  path: /ask/\nheaders: {X-Team: renal}")
    result = talk(in_turn(ANSWER), **settings)
    (request,) = result.requests
    assert (request.path, request.headers["x-team"]) == ("/v1/ask/", "renal")
    assert request.body == {"q": "Which drug?", "ward": "12", "k": 3}
    assert (result.reply.text, result.reply.parameters, result.reply.estimated) == ("No.", {}, True)


@pytest.mark.parametrize(
    "question", ["Give {{ 6*7 }} mg {# daily, per {protocol} and 100%s", '", "x": "{{model}} \\1 \\g<0>\n', "42"]
)
def test_values_are_inserted_once_and_stay_text(question):
    settings = service("{a: '{{prompt}}', b: ['Q: {{ prompt }} ({{model}})']}")
    (request,) = talk(in_turn(ANSWER), [question], name="{{prompt}}", **settings).requests
    assert request.body == {"a": question, "b": ["Q: " + question + " ({{prompt}})"]}


def turns(*texts):
    return [{"role": role, "content": text} for role, text in zip(["user", "assistant", "user"], texts, strict=False)]


@pytest.mark.parametrize(
    ("template", "body"),
    [
        (
            "{m: '{{messages}}'}",
            {"m": [{"role": "system", "content": "Be brief."}, *turns("Whose?", "Why?", "Audit.")]},
        ),
        ("{s: '{{system}}', m: '{{messages}}'}", {"s": "Be brief.", "m": turns("Whose?", "Why?", "Audit.")}),
        ("{h: '{{history}}', q: '{{prompt}}'}", {"h": turns("Be brief.\n\nWhose?", "Why?"), "q": "Audit."}),
        ("{q: '{{prompt}}'}", {"q": "User: Be brief.\n\nWhose?\n\nAssistant: Why?\n\nUser: Audit."}),
    ],
)
def test_no_part_of_a_conversation_is_dropped(template, body):
    assert talk(in_turn(ANSWER), [CONVERSATION], **service(template)).requests[0].body == body


def test_each_request_can_have_a_session_of_its_own():
    result = talk(in_turn(ANSWER), numbered(3), **service("{q: '{{prompt}}', session: '{{uuid}}'}"))
    assert len({request.body["session"] for request in result.requests}) == 3


def test_the_other_parts_of_a_reply_are_found_by_their_paths():
    paths = "  finish_reason: end\n  model: by.name\n  fingerprint: by.build\n  tokens_in: n.0\n  tokens_out: n.-1"
    response = Raw(body={**ANSWER.body, "end": "MAX_TOKENS", "by": {"name": "helper-4", "build": 81}, "n": [5, 9]})
    reply = talk(in_turn(response), **service("{q: '{{prompt}}'}", paths)).reply
    assert (reply.problem, reply.served_by, reply.fingerprint) == (CUT_OFF, "helper-4", "81")
    assert (reply.tokens_in, reply.tokens_out, reply.estimated) == (5, 9, False)


@pytest.mark.parametrize(
    ("answers", "problem"),
    [([], MALFORMED), ("text", MALFORMED), ([{"text": {"a": 1}}], MALFORMED), ([{"text": None}], EMPTY)],
)
def test_a_reply_without_text_at_the_path_is_missing(answers, problem):
    result = talk(in_turn(Raw(body={"data": {"answers": answers}})), **service("{q: '{{prompt}}'}"))
    assert result.reply.problem == problem


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("api_key_env: sk-canary", "never the key"),
        ("headers: {X-Api-Key: canary}", "Move it to `headers_env`"),
        ("headers: {X-Login: Bearer canary}", "Move it to `headers_env`"),
        ("headers: {Host: elsewhere}", "sets the header `Host` itself"),
        ('headers: {X-Team: "a\\nb"}', "one line"),
        ("headers_env: {X-Api-Key: sk-canary}", "never the key"),
        ("parameters: {extra: {api_key: canary}}", "looks like a secret"),
        ("parameters: {model: other}", "sets `model` itself"),
        ("parameters: {stream: true}", "sets `stream` itself"),
        ("parameters: {seed: 1e999}", "not a JSON object"),
        ("parameters: [seed]", "not a JSON object"),
        ("token_file: token.txt", "absolute path"),
        ("token_file: /run/token\napi_key_env: KEY", "signs in one way"),
        ("oauth: {token_url: 'http://127.0.0.1/t?s=canary', client_id: a, client_secret_env: S}", "stored for good"),
        ("oauth: {token_url: 'http://127.0.0.1/t', client_id: a, client_secret: canary}", "`client_secret_env`"),
        ("service: {request: {q: '{{promt}}'}, reply: a}", "Did you mean `prompt`"),
        ("service: {request: {q: hello}, reply: a}", "no place for the question"),
        ("service: {request: {q: 'So: {{messages}}'}, reply: a}", "are lists"),
        ("service: {request: {q: '{{prompt}}'}, reply: 'a[0]'}", "answers.0.text"),
        ("service: {request: {q: '{{prompt}}'}, reply: a, path: '@elsewhere/'}", "below the endpoint's address"),
        ("service: {request: {q: '{{prompt}}'}, reply: a, path: /../x}", "below the endpoint's address"),
        ("service: {request: {q: '{{prompt}}'}, reply: a}\nmax_tokens: 5", "into the request"),
        ("service: {request: {q: '{{prompt}}'}, reply: a}\ncheck_name: true", "`service.model`"),
    ],
)
def test_a_wrong_entry_is_refused_with_a_remedy_and_without_its_secret(text, complaint):
    with pytest.raises(InputError) as refusal:
        written(text)
    assert complaint in str(refusal.value)
    assert "canary" not in str(refusal.value)


def test_the_manuals_examples_are_accepted():
    manual = (Path(__file__).parents[2] / "docs" / "endpoints.md").read_bytes()
    examples = [
        parse_yaml(Source("manual", block)).content for block in re.findall(rb"```yaml\n(.*?)```", manual, re.S)
    ]
    endpoints = [Endpoint.model_validate(entry) for example in examples for entry in example.get("endpoints", ())]
    assert any(endpoint.service for endpoint in endpoints)
