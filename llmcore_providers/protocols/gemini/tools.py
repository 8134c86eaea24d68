"""Google's hosted tools."""

from collections.abc import Sequence

from llmcore import HostedTool, JSONObject


class GoogleTools:
    """Tools that Google runs, on the Gemini API and on Vertex AI. Beside function tools they need Gemini 3."""

    def google_search(self, *, exclude_domains: Sequence[str] = ()) -> HostedTool:
        """Search the web. The sources come back as citations. Only Vertex AI takes `exclude_domains`."""
        if not exclude_domains:
            return _hosted("google_search", {"googleSearch": {}})
        domains = [exclude_domains] if isinstance(exclude_domains, str) else list(exclude_domains)
        return HostedTool("google_search", ("google-vertex",), "gemini", {"googleSearch": {"excludeDomains": domains}})

    def url_context(self) -> HostedTool:
        """Read the pages whose URLs are in the prompt."""
        return _hosted("url_context", {"urlContext": {}})

    def code_execution(self) -> HostedTool:
        """Write Python and run it in Google's sandbox."""
        return _hosted("code_execution", {"codeExecution": {}})


def _hosted(name: str, config: JSONObject) -> HostedTool:
    return HostedTool(name, ("google", "google-vertex"), "gemini", config)
