"""The environment of all that ccd starts: no telemetry, and no proxy for its own servers."""

import os
from urllib.request import getproxies_environment

THIS_MACHINE = ("127.0.0.1", "localhost", "::1")
PREFECT_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_MODELS_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    # Without this, transformers asks the hub to convert a checkpoint in a background thread.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}


def turn_off_telemetry() -> None:
    """Call before importing Prefect or a Hugging Face library."""
    os.environ.update(PREFECT_QUIET | _MODELS_QUIET)


def keep_loopback_direct() -> None:
    """Every HTTP library reads `no_proxy`, and so do the programs that ccd starts."""
    proxies = getproxies_environment()
    listed = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    if proxies and "*" not in listed:
        hosts = ",".join(dict.fromkeys([*listed, *THIS_MACHINE]))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)
