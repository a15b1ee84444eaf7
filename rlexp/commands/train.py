"""Starting one run."""

from pathlib import Path

from rlexp.commands.resume import take_up
from rlexp.config import auto
from rlexp.config.composition import Composed, require_chosen
from rlexp.config.earlier import as_it_began, repeats
from rlexp.config.library import Config
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError
from rlexp.run import folder as files
from rlexp.run.result import Result


def train(request: Request, composed: Composed | None = None) -> Result:
    """`composed` is the request's, if the caller has needed it already."""
    composed = composed or request.compose()
    config, folder, continues = placed(request, composed)
    if continues:
        return take_up(folder, config, request, automatic=True)
    from rlexp.config.plans import backend_of, plan_in_folder  # these load PyTorch, which a refusal need not wait for
    from rlexp.run.launch import launch

    with auto.explained(composed.choice):
        plan = plan_in_folder(config, folder, composed.preset_note, request.command)
        return launch(plan, backend_of(plan), folder, request.began)


def placed(request: Request, composed: Composed) -> tuple[Config, Path, bool]:
    """Its resolved config, its folder, and whether it goes on with a run that is there."""
    require_chosen(composed.missing)
    config = resolve(composed.config)
    if config.get("resume") == "auto" and config.get("out") is None:
        raise RequestError("resume=auto needs a fixed folder to look in. Add out=FOLDER.")
    label = f"{config['algo'].get('name')}_{config['env']['id']}_seed{config.get('seed')}"
    folder = files.chosen_or_new(config.get("out"), label)
    if config.get("resume") == "auto" and (folder / files.CONFIG).exists():
        began = as_it_began(request, lambda each: repeats(each, folder))
        return config if began is request else resolve(began.compose().config), folder, True
    files.refuse_if_taken(folder)
    if config.get("init_from") == "latest":  # which will soon mean this run itself
        config["init_from"] = str(files.find_run("latest"))
    return config, folder, False
