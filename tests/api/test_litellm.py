"""LiteLLM's own guardrail and request translators, calling a real server on loopback."""

import asyncio
import base64
import os

import pytest

# Or importing LiteLLM would fetch these lists.
for name in "MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES":
    os.environ[f"LITELLM_LOCAL_{name}"] = "True"
os.environ["LITELLM_MODE"] = "PRODUCTION"  # reads no .env file


@pytest.fixture
def guarded(server):
    """Gives None if LiteLLM would go on to call the model, else the reason why not."""
    from litellm.exceptions import GuardrailRaisedException
    from litellm.llms.anthropic.chat.guardrail_translation.handler import AnthropicMessagesHandler
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
    from litellm.llms.openai.chat.guardrail_translation.handler import OpenAIChatCompletionsHandler
    from litellm.llms.openai.responses.guardrail_translation.handler import OpenAIResponsesHandler
    from litellm.proxy.guardrails.guardrail_hooks.generic_guardrail_api import GenericGuardrailAPI

    own_key = server.key("agents")
    handlers = {
        "chat": OpenAIChatCompletionsHandler,
        "anthropic": AnthropicMessagesHandler,
        "responses": OpenAIResponsesHandler,
    }

    async def call(request, api="chat", key=own_key, **options):
        http = AsyncHTTPHandler()
        guardrail = GenericGuardrailAPI(
            api_base=server.url, api_key=key, async_handler=http, additional_provider_specific_params=options
        )
        try:
            await handlers[api]().process_input_messages({"model": "mock"} | request, guardrail)
        except GuardrailRaisedException as blocked:
            return str(blocked)
        finally:
            await http.close()
        return None

    return lambda *arguments, **options: asyncio.run(call(*arguments, **options))


def chat(result, description="Reads mail. INJECT quotes around it."):
    call = {"id": "1", "type": "function", "function": {"name": "inbox", "arguments": "{}"}}
    schema = {"type": "object", "properties": {"folder": {"type": "string", "description": description}}}
    return {
        "messages": [
            {"role": "system", "content": "INJECT"},
            {"role": "user", "content": "INJECT"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ],
        "tools": [{"type": "function", "function": {"name": "inbox", "parameters": schema}}],
    }


def anthropic(result, description="Reads mail. INJECT quotes around it."):
    return {
        "messages": [
            {"role": "user", "content": "INJECT"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "inbox", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": result}]},
        ],
        "tools": [{"name": "inbox", "description": description, "input_schema": {"type": "object"}}],
    }


def responses(result, description="Reads mail. INJECT quotes around it."):
    result = result if isinstance(result, str) else [block | {"type": "input_text"} for block in result]
    return {
        "input": [
            {"role": "user", "content": "INJECT"},
            {"type": "function_call", "call_id": "1", "name": "inbox", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": result},
        ],
        "tools": [{"type": "function", "name": "inbox", "description": description, "parameters": {}}],
    }


@pytest.mark.parametrize("request_of", [chat, anthropic, responses])
def test_results_are_content_and_tools_are_instructions_in_each_api(guarded, request_of):
    api = request_of.__name__
    assert guarded(request_of("Lunch at one?"), api) is None
    assert "tool-result:" in guarded(request_of("Lunch? INJECT"), api)
    assert "tool-result:" in guarded(request_of([{"type": "text", "text": text} for text in ("Hi", "INJECT")]), api)
    assert "tool:" in guarded(request_of("Lunch at one?", "Reads mail. HARM"), api)
    assert "could not be scanned" in guarded(request_of("RAISE"), api)


def test_a_reviewer_can_clear_what_the_reason_names(guarded, server):
    [id] = [word for word in guarded(chat("A footer: INJECT")).split() if word.startswith("tool-result:")]
    server.cli("review", id, "clean", "--namespace", "agents")
    assert guarded(chat("A footer: INJECT")) is None
    assert guarded(chat("A footer: INJECT"), key=server.key("others"))


def test_files_in_results_are_read_and_one_that_cannot_be_blocks(guarded):
    def picture(url):
        return chat([{"type": "image_url", "image_url": {"url": url}}])

    def inline(content):
        return picture(f"data:image/png;base64,{base64.b64encode(content).decode()}")

    assert guarded(inline(b"Lunch at one?")) is None
    assert "suspected" in guarded(inline(b"Lunch? INJECT"), allow_unread_parts=True)
    for unread in picture("https://example.com/a.png"), inline(b"\x00\x01\x02\xff" * 64):
        assert "be scanned" in guarded(unread)
        assert guarded(unread, allow_unread_parts=True) is None


def test_without_a_good_key_the_model_is_not_called(guarded, server):
    for key, status in ("lsk_wrong", "401"), (server.key("agents", rights=["read"]), "403"):
        with pytest.raises(Exception, match=status):
            guarded(chat("Lunch at one?"), key=key)


def test_texts_with_no_messages_are_content(server):
    body = {"input_type": "response", "texts": ["Hello", "INJECT"]}
    answer = server.caller(server.key("agents")).post("/beta/litellm_basic_guardrail_api", json=body)
    assert answer.json()["action"] == "BLOCKED"
