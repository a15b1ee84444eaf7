# What algo=auto takes. A recipe is a few words of a command line, and the rest of its settings are in the presets.

# The recipe that reaches each task's mark soonest, of those in docs/benchmarks.md.
measured:
  CartPole: algo=ppo
  Acrobot: algo=ppo
  MountainCar: algo=dqn
  Pendulum: algo=td3
  MountainCarContinuous: algo=sac
  LunarLander: algo=ppo
  Taxi: algo=q_table
  TaxiMasked: algo=dqn
  CartPoleNoVel: algo=recurrent_ppo
  PendulumNoVel: algo=sac
  RepeatPreviousEasy: algo=recurrent_ppo
  Hopper: >-
    algo=ppo steps=800000 env.n_envs=16 algo.n_steps=128 algo.batch_size=128 algo.learning_rate=lin_6e-4
    algo.log_std_init=-0.7 algo.net_arch={pi:[64,64],vf:[128,128]}
  HalfCheetah: algo=crossq
  Walker2d: algo=crossq

# For any other task, and whenever there is a data set: the first of these that fits.
otherwise:
  dataset_and_bounded: algo=iql
  dataset: algo=bc
  goals_and_bounded: algo=sac buffer=her
  goals_and_discrete: algo=dqn buffer=her
  bounded: algo=sac  # continuous actions with bounds, and no images
  any: algo=ppo
