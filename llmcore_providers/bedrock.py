"""Amazon Bedrock.

`configure` also takes `region`, and for SigV4 a `profile` or botocore `credentials`. With neither, and no API key,
botocore's own chain finds the credentials. For an ARN that does not name its model, use `model(arn, like=...)`.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from llmcore import HostedTool, JSONObject
from llmcore.provider import Context, Fragment, Provider, Slot

from ._shared import aws
from .catalog import Catalog
from .families.bedrock import BEDROCK_MODELS
from .families.claude import CLAUDE
from .patches.claude import CLAUDE_PATCHES
from .protocols.bedrock_converse import BEDROCK_CONVERSE, native

if TYPE_CHECKING:
    from .catalog.ids import AmazonBedrockId


__all__ = ["Bedrock", "BedrockOptions", "BedrockTools"]


class BedrockOptions(native.Extensions, total=False):
    """Converse's own request fields, and `citations`, which has Claude cite the PDFs that it is given."""

    citations: bool


class BedrockTools:
    """The tools that Bedrock runs for Amazon Nova."""

    def web_grounding(self) -> HostedTool:
        """Search the web, and cite the pages."""
        return _system_tool("nova_grounding")

    def code_interpreter(self) -> HostedTool:
        """Run Python in a sandbox."""
        return _system_tool("nova_code_interpreter")


def _system_tool(name: str) -> HostedTool:
    return HostedTool(name, ("amazon-bedrock",), BEDROCK_CONVERSE.id, {"name": name})


def _lower_options(options: JSONObject, _: Context) -> Iterable[Fragment]:
    return [Fragment(Slot.EXTENSIONS, {**options, "citations": None})]


Bedrock: Provider["AmazonBedrockId", BedrockOptions, BedrockTools] = Provider.define(
    "amazon-bedrock",
    protocols=[BEDROCK_CONVERSE],
    base_url=aws.base_url,
    env=[aws.KEY_VARIABLE],
    key_required=False,
    authenticate=aws.authenticate,
    settings=aws.SETTINGS,
    options=BedrockOptions,
    lower_options=_lower_options,
    catalog=Catalog("amazon-bedrock"),
    corrections=(*CLAUDE, *BEDROCK_MODELS),
    patches=CLAUDE_PATCHES,
    tools=BedrockTools(),
)
