"""Downloads the default small models and Label Studio, so that the tests can run offline."""

from huggingface_hub import snapshot_download

from ccd.core.backend_settings import ModelSettings
from ccd.core.progress import Progress
from ccd.servers import label_studio
from ccd.servers.processes import installed

if __name__ == "__main__":
    for spec in ModelSettings().model_dump().values():
        name, _, revision = spec.partition("@")
        files = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
        snapshot_download(name, revision=revision, allow_patterns=files, ignore_patterns="onnx/*")
    installed("label-studio", label_studio.VERSION, Progress())
