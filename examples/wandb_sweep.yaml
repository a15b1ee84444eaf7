# A wandb sweep over PPO's settings:
#   wandb sweep --project rlexp examples/wandb_sweep.yaml
#   wandb agent ENTITY/rlexp/SWEEP_ID     on each machine
program: rlexp
command:
  - ${program}
  - algo=ppo
  - env=CartPole
  - steps=50000
  - logger=wandb
  - ${args_no_hyphens}  # one key=value for each parameter
method: bayes
run_cap: 40
metric:
  name: test/mean_reward
  goal: maximize
parameters:  # the same dotted keys as on the command line
  algo.learning_rate:
    distribution: log_uniform_values
    min: 1.0e-5
    max: 1.0e-2
  algo.gamma:
    values: [0.98, 0.99, 0.995]
  algo.n_epochs:
    distribution: int_uniform
    min: 3
    max: 20
  algo.target_kl:
    values: [null, 0.02]
  algo.net_arch:
    values: [[64, 64], [256, 256]]
  algo.activation:
    values: [tanh, relu]
