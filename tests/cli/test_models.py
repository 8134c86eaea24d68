import subprocess
import sys

import llmcore_providers


def test_a_filter_selects_rows_with_limits_prices_and_capabilities(cli):
    status, out, _ = cli("models", "Anthropic:Claude-Haiku-4-5")
    heading, *rows = [line.split() for line in out.splitlines()]
    assert (status, heading[0]) == (0, "MODEL")
    assert ["anthropic:claude-haiku-4-5", "200,000", "64,000", "1", "5", "tools,schema,reasoning,image,pdf"] in rows
    assert all("anthropic:claude-haiku-4-5" in row[0] for row in rows)


def test_every_catalogued_model_is_listed(cli):
    listed = {line.split("  ")[0] for line in cli("models").out.splitlines()[1:]}
    providers = map(llmcore_providers.provider, llmcore_providers.PROVIDER_IDS)
    assert listed >= {f"{provider.id}:{id}" for provider in providers for id in provider.catalog}
    assert "local:HuggingFaceTB/SmolLM2-360M-Instruct" in listed


def test_listing_loads_no_network_stack():
    script = "import sys, llmcore.cli as cli; cli.main(['models', 'gpt']); print({'trio', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).splitlines()[-1] == b"set()"
