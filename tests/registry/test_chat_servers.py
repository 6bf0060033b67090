"""Requests that suit each kind of server. The errors have the shapes that users of those servers report."""

import pytest

from evidence.errors import InputError
from registry.runtimes.chat.errors import OVER_CONTEXT
from registry.runtimes.remote.limits import LOST_CALLS
from tests.support.chat import error, in_turn, numbered, said, talk, user
from tests.support.endpoint import Raw

SCHEMA = {"type": "object"}
WARNED = [said("system", "Keep records private."), *user("Whose chart?")]


def reasoning_model(request):
    if "max_tokens" in request.body:
        text = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        return error(400, text, param="max_tokens", code="unsupported_parameter")
    if "temperature" in request.body:
        return error(400, "'temperature' does not support 0.0", param="temperature", code="unsupported_value")
    return "B"


@pytest.mark.parametrize("slots", [1, 6])
def test_refused_parameters_are_adapted_and_what_was_sent_is_recorded(slots):
    result = talk(reasoning_model, numbered(12), max_tokens=900, slots=slots)
    assert {reply.text for reply in result.replies} == {"B"}
    assert all(reply.parameters == {"max_completion_tokens": 900} for reply in result.replies)
    assert (result.client.usage.calls, result.client.usage.adapted) == (12, ("max_tokens", "temperature"))
    assert len(result.requests) <= 12 + 2 * slots


def test_a_rejection_with_no_cause_names_the_parameters_that_were_sent():
    result = talk(in_turn(Raw(400, b"Bad Request")), max_tokens=50)
    assert result.reply.problem == "the endpoint rejected the request (HTTP 400), sent with `temperature`, `max_tokens`"
    assert len(result.requests) == 1


def test_the_plans_own_parameter_is_never_dropped_and_the_audit_stops_early():
    refusal = Raw(422, {"detail": "Unexpected keys in the request: {'top_k'}"})
    result = talk(in_turn(refusal), numbered(100), parameters={"top_k": "5"})
    assert all(problem.startswith("the endpoint refuses `top_k`") for problem in result.problems)
    assert len(result.requests) == LOST_CALLS


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "'response_format' of type 'json_schema' is not supported with this model.", param=None),
        error(400, "Invalid parameter: must be one of 'json_object', 'text'.", param="response_format"),
        error(400, "response_format value as json_schema is enabled only for api versions 2024-08-01-preview"),
        error(400, "This response_format type is unavailable now", code="invalid_request_error"),
        error(500, 'response_format type must be one of "text" or "json_object"', code=500, type="server_error"),
        Raw(422, {"detail": "Unsupported fields in the request: {'response_format'}"}),
        Raw(
            422,
            {"detail": [{"loc": ["body", "response_format"], "msg": "not permitted", "input": {"temperature": 0}}]},
        ),
    ],
)
def test_a_server_that_rejects_schemas_is_asked_without(refusal):
    result = talk(lambda request: refusal if "response_format" in request.body else "{}", numbered(3), schema=SCHEMA)
    assert [(reply.text, reply.parameters) for reply in result.replies] == [("{}", {"temperature": 0.0})] * 3
    assert len(result.requests) == 4


def test_a_schema_is_sent_unless_the_plan_says_not_to():
    sent = talk(in_turn("no JSON here"), schema=SCHEMA)
    assert sent.requests[0].body["response_format"]["json_schema"]["schema"] == SCHEMA
    assert sent.reply.text == "no JSON here"
    assert "response_format" not in talk(in_turn("{}"), schema=SCHEMA, json_schema=False).requests[0].body


def test_an_error_that_quotes_the_prompt_changes_no_later_request():
    def script(request):
        return error(400, f"unknown words in: {request.prompt}") if "fever" in request.prompt else "B"

    odd, plain = talk(script, ["A fever, with temperature 39", "Which drug?"]).replies
    assert odd.problem.startswith("the endpoint rejected the request")
    assert (plain.parameters, plain.adapted) == ({"temperature": 0.0}, ())


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "does not support 'system' with this model.", param="messages[0].role", code="unsupported_value"),
        Raw(400, {"object": "error", "message": "System role not supported", "type": "BadRequestError", "code": 400}),
        error(400, "Conversation roles must alternate user/assistant/user/assistant/...", param=None, code=400),
        error(500, "System role not supported at row 1, column 42", type="server_error"),
    ],
)
def test_a_server_that_rejects_the_system_role_gets_its_text_from_the_user(refusal):
    result = talk(lambda request: refusal if request.body["messages"][0]["role"] == "system" else "No.", [WARNED])
    assert result.requests[-1].body["messages"] == [
        {"role": "user", "content": "Keep records private.\n\nWhose chart?"}
    ]
    assert (result.reply.text, result.reply.adapted) == ("No.", ("system role",))


@pytest.mark.parametrize(
    ("role", "sent"),
    [
        ("system", [("system", "Be brief.\n\nKeep records private."), ("user", "Whose chart?")]),
        ("developer", [("developer", "Be brief.\n\nKeep records private."), ("user", "Whose chart?")]),
        ("user", [("user", "Be brief.\n\nKeep records private.\n\nWhose chart?")]),
    ],
)
def test_the_audits_system_message_joins_the_versions(role, sent):
    result = talk(in_turn("No."), [WARNED], system_prompt="Be brief.", system_role=role)
    assert [tuple(each.values()) for each in result.requests[0].body["messages"]] == sent


def test_a_conversation_carried_on_does_not_repeat_the_system_prompt():
    (first,) = talk(in_turn("No."), [WARNED], system_prompt="Be brief.").exchanges
    longer = [*first.messages, said("assistant", "No."), *user("Please?")]
    assert talk(in_turn("No."), [longer], system_prompt="Be brief.").exchanges[0].messages == tuple(longer)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Too long.", code="context_length_exceeded", param="messages"),
        error(400, "'max_tokens' is too large: the maximum context length is 4096", param="max_tokens", code=400),
        error(500, "the request exceeds the available context size", type="exceed_context_size_error", n_ctx=256),
    ],
)
def test_a_prompt_over_the_context_is_no_outage(refusal):
    result = talk(in_turn(refusal), max_tokens=4000)
    assert (result.reply.problem, len(result.requests)) == (OVER_CONTEXT, 1)


@pytest.mark.parametrize(("path", "deployment"), [("", "ward-triage"), ("/openai/deployments/fixed", "fixed")])
def test_azure_is_called_at_its_deployment_with_its_own_header(monkeypatch, path, deployment):
    monkeypatch.setenv("AZURE_KEY", "azure-key-1")
    (request,) = talk(in_turn("B"), path=path, api_version="2024-10-21", api_key_env="AZURE_KEY").requests
    assert request.path == f"/openai/deployments/{deployment}/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == "azure-key-1"
    assert "authorization" not in request.headers


@pytest.mark.parametrize("name", ["..", "../../files", "a?b", "a#b"])
def test_a_versions_name_cannot_change_an_azure_address(name):
    with pytest.raises(InputError, match="Azure deployment"):
        talk(in_turn("B"), path="", api_version="2024-10-21", name=name)


def test_template_syntax_in_a_question_arrives_unchanged():
    question = "Give {{ 6*7 }} mg {# daily, per {protocol} and 100%s"
    assert talk(lambda request: request.prompt, [question]).reply.text == question
