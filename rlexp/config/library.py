"""The config files: the user's folders first, then rlexp's own."""

import io
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Self

import yaml
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlexp.config import hydra_internals
from rlexp.config.separators import refuse_ambiguous_counts
from rlexp.core.errors import RequestError, os_errors_as
from rlexp.core.text import decode

Config = dict[str, Any]

BUILT_IN = "rlexp"
_LARGEST_FILE = 1_000_000


def read_text(path: Path) -> str:
    with os_errors_as(RequestError, f"Cannot read {path}"):
        if path.stat().st_size > _LARGEST_FILE:
            raise RequestError(f"{path} is over {_LARGEST_FILE:,} bytes, which is too large for a config file.")
        return decode(path.read_bytes())


def parse_yaml(text: str, path: Path) -> DictConfig:
    try:
        config = OmegaConf.load(io.StringIO(text))
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "\t" in text else ""
        hint += " It has a non-breaking space, as pasted text may: type a plain one." if "\xa0" in text else ""
        raise RequestError(f"{path}{where} is not valid YAML: {error.problem}.{hint}") from error
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise RequestError(f"{path} is not a valid config file: {str(error).splitlines()[0]}") from error
    if not isinstance(config, DictConfig):
        raise RequestError(f"{path} must hold keys and values, such as `steps: 1000`, and holds a list.")
    refuse_ambiguous_counts(text, f" in {path}")
    return config


def plain(config: DictConfig) -> Config:
    return OmegaConf.to_container(config)  # type: ignore[return-value]


def read_config(path: Path) -> Config:
    try:
        return plain(parse_yaml(read_text(path), path))
    except RecursionError:
        raise RequestError(f"{path} is nested too deeply, or holds itself through an anchor.") from None


class _Folder(hydra_internals.FileConfigSource):
    def load_config(self, config_path: str) -> ConfigResult:
        path = self.file(config_path)
        text = read_text(path)
        header = self._get_header_dict(text.lstrip().removeprefix("---"))
        if config_path.startswith("experiment/") and header["package"] in (None, "experiment"):
            header["package"] = "_global_"  # which is all that an experiment could mean
        return ConfigResult(config=parse_yaml(text, path), path=str(path), provider=self.provider, header=header)

    def file(self, config_path: str) -> Path:
        return Path(self.path) / f"{config_path.removesuffix('.yaml')}.yaml"

    def is_config(self, config_path: str) -> bool:
        try:
            return self.file(config_path).is_file()
        except OSError:  # a name that is too long, say
            return False


class Library:
    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        folders = [Path(folder).expanduser() for folder in config_dirs]
        for folder in folders:
            if not folder.is_dir():
                raise RequestError(f"The config folder {folder} does not exist.")
        built_in = Path(str(resources.files("rlexp.conf"))).resolve()
        users = [folder.resolve() for folder in (*folders, Path("conf")) if folder.is_dir()]
        self.sources = [_Folder("user", f"file://{folder}") for folder in users if folder != built_in]
        self.sources.append(_Folder(BUILT_IN, f"file://{built_in}"))
        repository = hydra_internals.ConfigRepository(hydra_internals.ConfigSearchPathImpl())
        repository.sources = list(self.sources)
        # A sweep composes the same files many times.
        self.repository = hydra_internals.CachingConfigRepository(repository)

    @classmethod
    def of(cls, given: Sequence[str | Path]) -> Self:
        """From the folders in the order of the command line, where the later wins."""
        return cls([folder for folder in reversed(given) if folder])

    @property
    def folders(self) -> list[str]:
        """The user's, the first winning."""
        return [source.path for source in self.sources[:-1]]

    def file(self, config_path: str) -> Path | None:
        return next((source.file(config_path) for source in self.sources if source.is_config(config_path)), None)

    def is_built_in(self, config_path: str) -> bool:
        return self.file(config_path) == self.sources[-1].file(config_path)

    def options(self, group: str) -> list[str]:
        return self.repository.get_group_options(group, ObjectType.CONFIG)

    def subgroups(self, group: str) -> list[str]:
        return self.repository.get_group_options(group, ObjectType.GROUP)

    def load(self, config_path: str, package: str | None = None) -> Config:
        """The file's values, nested under `package`, or else under the one that its header names."""
        result = self.repository.load_config(config_path)
        assert result is not None and isinstance(result.config, DictConfig)
        values = plain(result.config)
        package = (result.header["package"] or "") if package is None else package
        for key in reversed([key for key in package.split(".") if key not in ("", "_global_")]):
            values = {key: values}
        return values

    def description(self, config_path: str) -> str:
        """The file's first comment."""
        path = self.file(config_path)
        comment = re.match(r"(?:\s*#\s*@.*\n)*\s*#\s*([^@\s].*)", read_text(path)) if path else None
        return comment[1] if comment else ""

    def short_env_name(self, env_id: str) -> str | None:
        """`Pendulum` for `Pendulum-v1`, if the file of that name pins this very id."""
        name = re.sub(r"-v\d+$", "", env_id)
        if name != env_id and self.file(f"env/{name}") is not None:
            values = self.load(f"env/{name}")
            return name if values.get("env", values).get("id") == env_id else None
        return None
