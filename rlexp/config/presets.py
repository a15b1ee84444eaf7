"""Finding the settings for an algorithm on an environment."""

from rlexp.config.library import Library
from rlexp.core.errors import RequestError, suggest


def find_preset(
    library: Library, kind: str, lineage: list[str], env: str | None, env_id: str
) -> tuple[str | None, str]:
    """The preset's config path if there is one, and a few words that say what was taken.

    `lineage` is the algorithm and then its parents. `tuned` falls back to `zoo`, for each of them in turn.
    """
    kinds = ["none", *library.subgroups("preset")]
    if kind not in kinds:
        raise RequestError(f"There is no preset={kind}.{suggest(kind, kinds)} The choices are: {', '.join(kinds)}.")
    if kind == "none":
        return None, "preset none"
    chosen = library.load(f"env/{env}") if env and library.file(f"env/{env}") else {}
    named_by_file = chosen.get("env", chosen).get("id", env_id) == env_id  # unless env.id was changed since
    env_names = [name for name in (env if named_by_file else None, library.short_env_name(env_id), env_id) if name]
    for algo in lineage:
        for source in [kind, "zoo"] if kind == "tuned" else [kind]:
            for name in env_names:
                if library.file(f"preset/{source}/{algo}/{name}") is not None:
                    return f"preset/{source}/{algo}/{name}", f"preset {source}/{algo}/{name}"
    return None, f"the algorithm's defaults (no {kind} preset for this pair)"


def all_presets(library: Library) -> list[tuple[str, str, str]]:
    """Kind, algorithm and environment."""
    return [
        (kind, algo, env)
        for kind in library.subgroups("preset")
        for algo in library.subgroups(f"preset/{kind}")
        for env in library.options(f"preset/{kind}/{algo}")
    ]
