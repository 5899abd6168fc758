"""A pydantic-ai agent."""

import file_tools
from pydantic_ai import Agent, ModelRetry

agent = Agent("openai-chat:scripted", tools=[file_tools.grep])


@agent.tool_plain
def read_file(path: str) -> str:
    """Read a file."""
    try:
        return file_tools.read_file(path)
    except OSError as error:
        raise ModelRetry(str(error)) from None


print(agent.run_sync(file_tools.QUESTION).output)
