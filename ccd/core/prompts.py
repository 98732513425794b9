"""Prompt templates: the package's, each replaceable by a file of the same name in a workspace."""

from pathlib import Path

from jinja2 import DictLoader, StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment

from ccd.core.errors import InputError
from ccd.core.files import PROMPTS
from ccd.core.text_files import read_text


class Prompts:
    def __init__(self, workspace: Path | None = None) -> None:
        self._paths = {path.stem: path for path in PROMPTS.glob("*.j2")}
        known = ", ".join(f"{name}.j2" for name in sorted(self._paths))
        # Those that the workspace replaces.
        self.own: set[str] = set()
        for path in sorted((workspace / "prompts").glob("*.j2")) if workspace else []:
            if path.stem not in self._paths:
                raise InputError(f"{path} replaces no prompt. The prompts are: {known}.")
            self._paths[path.stem] = path
            self.own.add(path.stem)
        self._sources = {name: read_text(path) for name, path in self._paths.items()}
        self._environment = SandboxedEnvironment(
            loader=DictLoader(self._sources),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def sources(self, *names: str) -> dict[str, str]:
        return {name: self._sources[name] for name in names}

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._environment.get_template(name).render(values).strip()
        except TemplateError as error:
            raise InputError(
                f"The prompt {self._paths[name]} cannot be used: {error}. "
                f"It is given: {', '.join(values) or 'no variables'}."
            ) from error
