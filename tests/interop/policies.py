"""Policy files with weights and statistics far from where they start, made without training."""

import functools
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from rlexp.agents.policy import Policy
from rlexp.cli.main import main
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.plans import make_plan
from rlexp.config.saved import resolve
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.engines import Engine
from rlexp.run.assembly import build_learner
from rlexp.run.policy_file import PolicyFile
from tests.interop.odd_envs import odd

CPU = torch.device("cpu")
_library = functools.cache(Library)


def write_policy(algo, seen, actions, *words, path="policy.safetensors"):
    sizes = [] if algo == "q_table" else ["algo.net_arch=[12,10]"]
    config = resolve(compose(_library(), [f"algo={algo}", *odd(seen, actions), "preset=none", *sizes, *words]).config)
    plan = make_plan(config, "", "")
    env = plan.env.make()
    spaces = plan.env.spaces_of(env)
    learner = build_learner(plan, spaces)
    state, rng = learner.initial_state(CPU), np.random.default_rng(0)
    for network in learner.networks.values():
        for view in network.views(state).values():
            if view.is_floating_point():
                spread = view[0].numel() ** -0.5 if view.ndim > 1 else 0.05
                view += torch.tensor(spread * rng.standard_normal(view.shape), dtype=view.dtype)
    normalizer = ObservationNormalizer(spaces.observation) if plan.env.normalize_obs else None
    if normalizer is not None:  # so narrow in its first column that some values are clipped
        width = spaces.observation.width
        normalizer.see(rng.normal(0.5, [0.1] + [2.0] * (width - 1), (50, width)))
    policy = Policy(learner.networks[learner.acts_with], state, Engine("eager", CPU), spaces, normalizer)
    about = {"algo": config["algo"], "env": asdict(plan.eval_env), "steps": 7}
    PolicyFile.of(learner, policy, about).write(Path(path))
    return policy


def load(location, trust=False):
    return PolicyFile.read(location).build(trust, Engine("eager", CPU))


def succeeds(capsys, *arguments):
    code, printed = main(arguments), capsys.readouterr()
    assert code == 0, printed.err
    return printed.out


def refusal(capsys, *arguments):
    """The message of a command that is refused and leaves no new file."""
    before = set(Path().rglob("*"))
    code, printed = main(arguments), capsys.readouterr()
    assert code == 2 and set(Path().rglob("*")) == before
    return printed.err
