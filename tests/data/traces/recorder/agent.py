"""The task in three Python frameworks. Usage: python agent.py strands|smolagents|adk"""

import asyncio
import os
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

URL = os.environ["MODEL_URL"]
QUESTION = "Where is the tax rate applied?"


def grep(pattern: str) -> str:
    """Search the source tree.

    Args:
        pattern: The text to look for.
    """
    return "\n".join(
        f"{path.as_posix()}:{number}:{line}"
        for path in sorted(Path("src").iterdir())
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1)
        if pattern in line
    )


def read_file(path: str) -> str:
    """Read one file.

    Args:
        path: The file.
    """
    return Path(path).read_text("utf-8")


def strands():
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    model = OpenAIModel(client_args={"base_url": URL, "api_key": "none"}, model_id="mock")
    Agent(model, tools=[tool(grep), tool(read_file)], system_prompt="Be brief.")(QUESTION)


def smolagents():
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor
    from smolagents import OpenAIModel, PromptTemplates, ToolCallingAgent, tool
    from smolagents.agents import EMPTY_PROMPT_TEMPLATES

    SmolagentsInstrumentor().instrument()
    prompts = PromptTemplates({**EMPTY_PROMPT_TEMPLATES, "system_prompt": "Be brief."})
    model = OpenAIModel("mock", api_base=URL, api_key="none")
    ToolCallingAgent([tool(grep), tool(read_file)], model, prompts, verbosity_level=-1).run(QUESTION)


def adk():
    from google.adk.agents import Agent
    from google.adk.models.google_llm import Gemini
    from google.adk.runners import InMemoryRunner

    os.environ.update(GOOGLE_API_KEY="none", GOOGLE_GENAI_USE_VERTEXAI="0")
    agent = Agent(
        name="coder",
        model=Gemini(model="gemini-mock", base_url=URL),
        tools=[grep, read_file],
        on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
    )
    asyncio.run(InMemoryRunner(agent).run_debug(QUESTION, quiet=True))


provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
{"strands": strands, "smolagents": smolagents, "adk": adk}[sys.argv[1]]()
