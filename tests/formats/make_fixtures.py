"""Make the sample files of the present formats: `python tests/formats/make_fixtures.py FOLDER`.

Samples of a released format are never made again. When a format changes, add a folder beside `fixtures/1`.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

import rlexp
from rlexp.cli.main import main
from rlexp.core.archive import write_archive
from rlexp.run import checkpoints

COMMON = "preset=none device=cpu steps=46 env.n_envs=2 env.max_episode_steps=10 log.every_steps=20 log.verbose=0"
SCORED = "eval.every_steps=40 eval.episodes=1 test.episodes=1"
REPLAY = "algo.net_arch=[4] algo.batch_size=8 algo.learning_starts=10 buffer.capacity=32"
ROLLOUT = "algo.net_arch=[4] algo.n_steps=8 algo.batch_size=8"
PRETRAINING = "algo.pretrain.clone_updates=3 algo.pretrain.offline_updates=3"
RUNS = {
    "sac": f"algo=sac env=Pendulum {REPLAY} env.normalize_obs=true env.normalize_reward=true",
    "rainbow": f"algo=rainbow env=CartPole {REPLAY} algo.n_atoms=5",
    "hac": f"algo=hac env=PointReach {REPLAY} algo.attempts=3",
    "her": f"algo=ddpg env=PointReach buffer=her {REPLAY} algo.noise.type=ornstein_uhlenbeck log.monitor_every=5",
    "ppg": f"algo=ppg env=CartPole {ROLLOUT} algo.n_policy_iterations=3 algo.aux_batch_size=16 algo.n_aux_epochs=1",
    "bc": "algo=bc env=Pendulum dataset=steps.npz algo.net_arch=[4] algo.batch_size=8 algo.n_epochs=2 steps=0",
    "awac": f"algo=awac env=Pendulum dataset=steps.npz {REPLAY} {PRETRAINING}",
    "table": "algo=q_table env=FrozenLake algo.batch_size=8",
    "sb3": f"algo=dqn env=CartPole backend=sb3 {REPLAY}",
}
SHORT_MEMORY = "algo.memory_size=2 algo.sequence_length=4"
LATER_RUNS = {
    "tensor": f"algo=sac env=PendulumNoVel {REPLAY} algo.memory=lstm {SHORT_MEMORY} algo.burn_in=1",
    "masked": f"algo=ppo env=TaxiMasked {ROLLOUT} algo.net_arch=[] algo.memory=gru {SHORT_MEMORY}",
}
"""Kinds of run that came after the first samples, in `later_fixtures/1`. `--later` makes them."""
POLICIES = {
    "td3": f"algo=td3 env=Pendulum {REPLAY}",
    "q_table": "algo=q_table env=FrozenLake",
}
SWEEP = f"algo=ppo env=CartPole {ROLLOUT} seed=0,1"
SEARCH = "search algo=q_table env=FrozenLake search.trials=1 search.seeds=1 search.confirm_seeds=0"
GONE = "/a/folder/that/is/gone"


def make_here() -> None:
    shared = f"{COMMON} {SCORED}".split()
    _write_a_data_set()
    for name, keys in (RUNS | POLICIES).items():
        rlexp.train(*shared, *keys.split(), f"out={name}")
    for name in POLICIES:
        shutil.move(f"{name}/final.safetensors", f"{name}.safetensors")
        shutil.rmtree(name)

    assert main(["-m", *SWEEP.split(), *shared, "out=sweep"]) == 0
    sweep = json.loads(Path("sweep/sweep.json").read_text().replace(str(Path.cwd()), GONE))
    for path in Path("sweep").glob("*/checkpoints/*"):  # a job's `out` is absolute
        content = checkpoints.read_checkpoint(path)
        content["config"]["out"] = content["config"]["out"].replace(str(Path.cwd()), GONE)
        write_archive(path, "checkpoint", checkpoints.FORMAT, content)
    unstarted = sweep["jobs"][1]
    unstarted |= {"status": "waiting", "test_return_mean": None}
    shutil.rmtree(Path("sweep") / unstarted["folder"])
    Path("sweep/sweep.json").write_text(json.dumps(sweep, indent=2) + "\n")

    # Its trials are runs like the others, and its database is Optuna's own format.
    assert main([*SEARCH.split(), *shared, "out=search"]) == 0
    search = Path("search/search.json").read_text().replace(str(Path.cwd()), GONE)
    shutil.rmtree("search")
    Path("search").mkdir()
    Path("search/search.json").write_text(search)

    for pattern in (".lock", "*.log", "best.safetensors"):
        for path in Path().rglob(pattern):
            path.unlink()
    assert not [path for path in Path().rglob("*") if path.is_file() and bytes(Path.cwd()) in path.read_bytes()]
    policies = sorted([*Path().glob("*.safetensors"), *Path().rglob("final.safetensors")])
    lines = [f"  {json.dumps(path.as_posix())}: {json.dumps(_decisions(path))}" for path in policies]
    Path("actions.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def make_later_ones_here() -> None:
    for name, keys in LATER_RUNS.items():
        rlexp.train(*f"{COMMON} {SCORED} {keys}".split(), f"out={name}")
        for unwanted in (".lock", "run.log", "best.safetensors"):
            Path(name, unwanted).unlink(missing_ok=True)


def make_a_study_here() -> None:
    """A run's record of its code, and its policy's evaluation. They are in `study_fixtures/1`; `--study` makes them."""
    Path("doubled.py").write_text(
        "import gymnasium\n\n\nclass Doubled(gymnasium.RewardWrapper):\n    def reward(self, reward):\n"
        "        return 2 * reward\n"
    )
    keys = f"{COMMON} {SCORED} algo=ppo env=CartPole {ROLLOUT} env.wrappers=[doubled.Doubled] out=run".split()
    for words in (keys, ["eval", "run", "-m", "env.max_episode_steps=3", "episodes=2", "out=evaluated"]):
        subprocess.run([sys.executable, "-m", "rlexp", *words], check=True)
    kept = ("config.yaml", "summary.json", "code.json", "run/code/doubled.py", "evaluation.json")
    for path in sorted(Path().rglob("*"), reverse=True):
        if path.is_file() and path.as_posix().endswith(kept):
            path.write_text(path.read_text().replace(str(Path.cwd()), GONE))
        elif path.is_file():
            path.unlink()


def _write_a_data_set() -> None:
    """Two episodes of noise in Pendulum's spaces."""
    rng = np.random.default_rng(0)
    shapes = {"observations": (20, 3), "actions": (20, 1), "rewards": (20,), "next_observations": (20, 3)}
    columns = {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    np.savez("steps.npz", **columns, terminals=np.zeros(20, bool), timeouts=np.arange(20) % 10 == 9)


def _decisions(path: Path) -> list[list[object]]:
    """Observations, each with the action that the policy chose when its file was written."""
    policy = rlexp.load_policy(path)
    space, rng = policy.spaces.observation.space, np.random.default_rng(0)

    def observation(space: gymnasium.Space, number: int) -> object:
        if isinstance(space, gymnasium.spaces.Dict):
            return {name: observation(part, number) for name, part in space.items()}
        discrete = isinstance(space, gymnasium.spaces.Discrete)
        return number if discrete else rng.uniform(-1, 1, space.shape).round(2).tolist()

    observations = [observation(space, number) for number in range(6)]
    return [[observation, np.asarray(policy(observation)).tolist()] for observation in observations]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            {"--later": make_later_ones_here, "--study": make_a_study_here}.get(sys.argv[-1], make_here)()
        shutil.copytree(scratch, sys.argv[1])
