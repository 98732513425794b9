"""Downloads the default small models, so that the tests can run offline."""

from huggingface_hub import snapshot_download

from ccd.pipeline.config import ModelSettings

if __name__ == "__main__":
    for spec in ModelSettings().model_dump().values():
        name, _, revision = spec.partition("@")
        files = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
        snapshot_download(name, revision=revision, allow_patterns=files)
