"""All that rlexp takes from `hydra._internal`, which is why Hydra is pinned to one minor version.

Hydra's public `compose` gives only the merged config. rlexp needs the files one by one and in order, since a preset
goes in among them and is chosen by what they say. `compose` also works through a global instance, which belongs to
the user if rlexp is called from a Hydra application.
"""

# ruff: noqa: F401
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import DefaultsList, create_defaults_list
