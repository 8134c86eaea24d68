"""Start a run and print its answer. The run goes on if this process ends."""

import argparse
import asyncio
import os
import sys
import uuid

from agent import TASK_QUEUE, Agent
from temporalio.client import Client, WorkflowFailureError
from tools import TOOLS

import llmcore


async def ask(prompt: str, id: str) -> llmcore.GenerateResult:
    """Run the agent on whichever workers there are."""
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    request = llmcore.request(prompt, tools=[tool.definition for tool in TOOLS])
    stored = await client.execute_workflow(Agent.run, llmcore.schema.dumps(request), id=id, task_queue=TASK_QUEUE)
    return llmcore.schema.loads(stored, llmcore.GenerateResult)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--id", default=f"agent-{uuid.uuid4()}", help="the workflow's id")
    arguments = parser.parse_args()
    try:
        print(asyncio.run(ask(arguments.prompt, arguments.id)).text)
    except WorkflowFailureError as failure:
        # A failed activity wraps the error that it raised.
        sys.exit(f"The run failed: {failure.cause.__cause__ or failure.cause}")
