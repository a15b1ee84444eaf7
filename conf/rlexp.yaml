# The keys of every run. Later wins: this file, the groups below in order, the preset, the experiment, the command line.
defaults:
  - _self_
  - buffer: null
  - algo/head: null
  - algo/bootstrap: null
  - algo/loss: null
  - algo/average_reward: null
  - algo/critics: null
  - algo: null
  - optional env: null
  - logger: null
  - /hydra/launcher: basic
  - /hydra/sweeper: basic
  - optional preset: tuned
  - experiment: null

algo:
  memory: none           # gru or lstm
  memory_size: 64
  sequence_length: null  # steps that a memory is trained through; null is up to 128 in a rollout, and 16 in replay
  burn_in: null          # steps before a replayed sequence that only fill the memory; null is 8
  intrinsic_reward: null # {_target_: module.Class, coef: 0.5} adds a bonus of your own to the reward
buffer: {}
logger: {}
preset: null

name: null           # these three describe a run in `rlexp runs` and wandb, and change nothing in it
notes: null
tags: []

steps: 100000        # environment steps, over all environments
max_episodes: null
max_epochs: null     # an epoch ends at each timed evaluation
max_seconds: null    # summed over resumes
horizon: null        # the steps that schedules and default intervals span; null is `steps` at the first start
seed: 0
out: null            # null is a new folder under outputs/
resume: never        # auto continues, or skips, a run that `out` already holds
init_from: null      # a policy file or a run's folder to take weights from
dataset: null        # demonstrations: a Minari data set's folder or id, or an .npz file
backend: rlexp       # sb3 lets Stable-Baselines3 train, on the same settings
device: auto         # cpu, cuda or cuda:1
threads: auto
engine: auto         # eager, cpu_graph or cuda_graph
render: false        # show the first training environment
callbacks: []
jobs: 1              # how many runs of a sweep or search go at once on this machine; -1 is one for each core

env:
  id: null
  n_envs: 1
  vector: auto             # how they are stepped: sync, async, native or tensor
  workers: auto            # processes under async; auto is one for each core
  autoreset: null          # under native: next_step, same_step or disabled; null asks the environment
  action_masks: false      # true keeps to the actions that the environment allows
  kwargs: {}
  wrappers: []
  max_episode_steps: null  # null keeps the environment's own limit
  normalize_obs: false
  normalize_reward: false
  frame_stack: null        # null is 4 for Atari, and otherwise 1
  frame_style: repeat      # a stack begins with its first frame repeated; sb3 stacks as VecFrameStack does
  clip_reward: null        # learn from each reward's sign; null is true for Atari alone
  atari: null              # null is the standard preprocessing, false none; or change a key, as in env.atari.noop_max=0
  curriculum: null         # true for a task with stages; or set a key, as in env.curriculum.threshold=0.8
  info_keys: []            # logged as rollout/KEY; a list sums over each episode, or {KEY: sum, last, mean, min or max}

eval:
  every_steps: null        # null is a tenth of the run, unless another unit is given; 0 is off
  every_episodes: null
  every_updates: null      # on a data set; null is a tenth of those, unless every_steps is 0
  every_seconds: null
  episodes: 10
  n_envs: auto             # episodes played at once; auto is several where that changes no score
  seed: null               # null follows the run's seed
  deterministic: true
  stop_at: null            # end the run at this mean return
  max_episode_steps: null  # null cuts at 10,000 (Atari 27,000), or at ten times the time limit if that is more
  prefix: eval
  render: false
  video: false
  env: {}                  # the env.* keys that differ in evaluation

test:
  episodes: 100

log:
  every_steps: null        # null is a hundredth of the run, unless every_episodes is given; 0 is off
  every_episodes: null
  every_updates: null      # on a data set; null is 100, unless every_steps is 0
  x_axis: steps            # or episodes
  window: 100              # episodes in rollout/ep_rew_mean
  monitor_every: null      # vector steps between rows of monitor.csv; null writes no such file
  verbose: 1               # 0 shows warnings alone, 2 every metric
  norms: false             # of each network's weights and gradients
  histograms: false        # of each layer's, for TensorBoard and wandb
  code_megabytes: 2        # the most of your own modules' source to copy into code/; 0 keeps only their hashes

checkpoint:
  every_steps: null
  every_updates: null      # on a data set
  every_seconds: auto      # each minute, or as seldom as keeps saving under 1% of the time; 0 is off
  keep: 2
  buffer: true             # false leaves the replay buffer out
  replay_env: true         # false never repeats an environment's actions on resume
  grace_seconds: 15        # after a signal, how long an environment may take to answer; null waits for ever
