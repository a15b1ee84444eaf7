"""A wandb workspace for rlexp's runs: returns by group, losses and speed."""

import json
import os
from typing import Any

from rlexp.core.errors import RequestError, RunError

X_AXIS = "global_step"
SECTIONS: dict[str, dict[str, list[str]]] = {
    "Returns": {
        "Evaluation return": ["eval/mean_reward"],
        "Training return": ["rollout/ep_rew_mean"],
        "Episode length": ["rollout/ep_len_mean"],
    },
    "Losses": {
        "Loss": ["train/loss"],
        "Critic or value loss": ["train/critic_loss", "train/value_loss"],
        "Actor or policy loss": ["train/actor_loss", "train/policy_gradient_loss", "train/policy_loss"],
        "TD error": ["train/td_error_abs"],
        "Approximate KL": ["train/approx_kl"],
        "Explained variance": ["train/explained_variance"],
    },
    "Speed": {
        "Steps per second": ["time/fps"],
        "Seconds elapsed": ["time/time_elapsed"],
        "Seconds per rollout": ["time/collect_mean", "time/update_mean"],
    },
}
"""Section, plot and metrics. Families of algorithms name their losses differently, so a plot may have several."""
TEST_RETURN = "test_return_mean"

_SECONDS_TO_ANSWER = 20
_WITHOUT_A_SERVER = "`rlexp dashboard save=false` shows the workspace without a server."


def outline(name: str, project: str) -> str:
    lines = [f"Workspace {name!r} for project {project}: the mean and standard error of each group, against {X_AXIS}."]
    for section, plots in SECTIONS.items():
        lines += [f"{section}:", *(f"  {title:<22}{', '.join(metrics)}" for title, metrics in plots.items())]
        lines += [f"  {'Test return':<22}{TEST_RETURN}"] if section == "Returns" else []
    return "\n".join(lines)


def specification(name: str, project: str) -> Any:
    """What `save` sends. wandb-workspaces has no public way to get it without sending it."""
    view = _workspace(name, project, entity="")._to_model()
    return json.loads(view.spec.model_dump_json(by_alias=True, exclude_none=True))


def save(name: str, project: str, entity: str | None) -> str:
    """Add the workspace to the project as a new saved view, and return its address."""
    if (mode := os.environ.get("WANDB_MODE")) in ("offline", "dryrun", "disabled"):
        raise RequestError(f"A workspace lives on wandb's server, but WANDB_MODE={mode}. Unset it. {_WITHOUT_A_SERVER}")
    wandb = _wandb()
    try:
        # Api() would prompt for a key.
        if not wandb.login(prompt=False, verify=False):
            raise RequestError(
                "A workspace lives on wandb's server, and there is no login on this machine. "
                f"Run `wandb login`, or set WANDB_API_KEY. {_WITHOUT_A_SERVER}"
            )
        if not (entity := entity or wandb.Api(timeout=_SECONDS_TO_ANSWER).default_entity):
            raise RequestError("Your wandb login has no default team. Name one with entity=.")
        return str(_workspace(name, project, entity).save().url)
    except RequestError:
        raise
    except Exception as error:  # the client has no common class for its network's and its server's errors
        reason = str(error).partition("\n")[0].rstrip(".")
        raise RunError(
            f"wandb did not save the workspace: {reason}. Check the network and your login, and that the project "
            f"{project} exists; its first online run creates it."
        ) from error


def _wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


def _workspace(name: str, project: str, entity: str) -> Any:
    _wandb()
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    by_group: dict[str, Any] = {"groupby": "Group", "groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}
    plots: dict[str, list[Any]] = {
        section: [panels.LinePlot(title=title, x=X_AXIS, y=list(y), **by_group) for title, y in its_plots.items()]
        for section, its_plots in SECTIONS.items()
    }
    plots["Returns"].append(panels.BarPlot(title="Test return", metrics=[TEST_RETURN], **by_group))
    try:
        return workspaces.Workspace(
            entity=entity,
            project=project,
            name=name,
            sections=[workspaces.Section(name=section, panels=plots[section], is_open=True) for section in plots],
            settings=workspaces.WorkspaceSettings(x_axis=X_AXIS),
            runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Metric("Group")]),
        )
    except ValueError as error:
        raise RequestError(f"wandb does not take name={name}. Choose one without emoji.") from error
