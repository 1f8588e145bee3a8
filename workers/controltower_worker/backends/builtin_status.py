"""Whether the built-in agent can reach a provider. It avoids importing the SDK, which is slow."""

import os

from controltower.protocol.link import BackendStatus

# For each cloud: its name, and the variables that it cannot do without.
CLOUDS = {
    "bedrock": ("Amazon Bedrock", ["AWS_REGION"]),
    "vertex": ("Google Vertex AI", ["CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"]),
}


def provider_name() -> str:
    return os.environ.get("CONTROLTOWER_PROVIDER", "").strip().lower() or "anthropic"


def status() -> BackendStatus:
    provider = provider_name()
    if provider == "anthropic":
        for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
            if os.environ.get(variable):
                return BackendStatus(name="anthropic", ready=True, detail=f"Signs in with {variable}")
        return _unready(
            "Set ANTHROPIC_API_KEY for the worker, or CONTROLTOWER_PROVIDER to bedrock or vertex."
        )
    if provider not in CLOUDS:
        return _unready(f"CONTROLTOWER_PROVIDER is {provider!r}. Set it to anthropic, bedrock or vertex.")
    name, variables = CLOUDS[provider]
    if missing := [variable for variable in variables if not os.environ.get(variable)]:
        return _unready(f"Set {' and '.join(missing)} to use {name}.")
    caveats = [f"Never run against the live {name}.", "The researcher has no web search."]
    return BackendStatus(name="anthropic", ready=True, detail=f"Signs in to {name}", caveats=caveats)


def _unready(cure: str) -> BackendStatus:
    return BackendStatus(name="anthropic", ready=False, detail=cure)
