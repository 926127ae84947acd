import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes.gen_ai_attributes import GenAiProviderNameValues

from tests.support.provider import KEY, error, say
from tests.support.proxies import ForwardProxy, certified
from turnkeeper.config.presets import PRESETS
from turnkeeper.features.tracing.exporter import session_for
from turnkeeper.features.tracing.providers import conventional_name
from turnkeeper.testing import ScriptedModel, call, fail


@pytest.fixture
async def spans(site):
    received = []

    async def collect(request):
        assert (request.path, request.headers["X-Team"]) == ("/v1/traces", "ops")
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            received.extend(span for scope in resource.scope_spans for span in scope.spans)
        return web.Response(content_type="application/x-protobuf")

    async with RawTestServer(collect) as server:
        site.configure(f'[otel]\nendpoint = "{server.make_url("")}"\nheaders = {{X-Team = "ops"}}')
        yield received


async def test_a_turn_is_one_trace_without_its_text(site, spans):
    client = await site.serve(ScriptedModel(fail("rate_limit"), call("terminal", command="echo private"), fail("auth")))
    turn = await client.run("A private question.", session="s")
    await client.close()
    root, *inner = spans
    assert [(span.name, span.status.message) for span in spans] == [
        ("invoke_agent turnkeeper", "provider_auth"),
        ("chat scripted", "rate_limit"),
        ("chat scripted", ""),
        ("execute_tool terminal", ""),
        ("chat scripted", "auth"),
    ]
    assert {(span.trace_id, span.parent_span_id) for span in inner} == {(root.trace_id, root.span_id)}
    attributes = {one.key: one.value.string_value for one in root.attributes}
    assert (attributes["gen_ai.conversation.id"], attributes["turnkeeper.turn.id"]) == ("s", turn["id"])
    assert "private" not in str(spans)


async def test_a_trace_names_the_provider_that_each_request_went_to(site, spans, provider):
    provider.script(error(401), error(401), say("Hello."))
    azure = provider.config("openai", "[[fallbacks]]").replace("/v1", "/openai/deployments/d?api-version=1")
    site.configure(provider.config("gemini") + provider.config("mistral", "[[fallbacks]]") + azure)
    client = await site.serve()
    await client.run("Hello.")
    await client.close()
    names = [one.value.string_value for span in spans for one in span.attributes if one.key == "gen_ai.provider.name"]
    assert names == ["azure.ai.openai", "gcp.gemini", "mistral_ai", "azure.ai.openai"]
    last = provider.requests[-1]
    assert (last.path, last.headers["api-key"]) == ("/openai/deployments/d/chat/completions?api-version=1", KEY)


def test_every_provider_that_the_conventions_list_has_its_name_from_them():
    listed = {name.value for name in GenAiProviderNameValues}
    names = {conventional_name(name, preset.base_url) for name, preset in PRESETS.items()}
    assert names - listed == {"openrouter", "ollama", "local", "proxy", "scripted"}


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.x.ai/v1", "x_ai"),
        ("https://europe-west4-aiplatform.googleapis.com/v1", "gcp.vertex_ai"),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1", "aws.bedrock"),
        ("https://acme.services.ai.azure.com/openai/v1", "azure.ai.openai"),
        ("https://api.minimax.ai/v1", "openai"),
    ],
)
def test_a_compatible_endpoint_is_named_by_its_host(url, name):
    assert conventional_name("openai", url) == name


async def test_traces_take_the_proxy_and_the_certificates_of_the_environment(tmp_path):
    async def collect(request):
        return web.Response()

    server = RawTestServer(collect)
    await server.start_server(ssl=certified("collector.invalid", tmp_path / "ca.pem"))
    async with server, ForwardProxy() as proxy:
        url = f"https://collector.invalid:{server.port}/v1/traces"
        with session_for(url, {"ALL_PROXY": proxy.address, "SSL_CERT_FILE": str(tmp_path / "ca.pem")}) as session:
            assert (await asyncio.to_thread(session.post, url, timeout=20)).ok
    assert proxy.hosts == ["collector.invalid"]
