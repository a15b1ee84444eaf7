#!/usr/bin/env bash
# The searches behind conf/preset/tuned, for the tasks of the benchmarks page. They use seeds from 1000.
#   bash benchmarks/search_presets.sh [ALGO/ENV ...]
# Each is a small grid: the keys that it holds fixed were settled beforehand, by trials on seeds from 100.
# A preset is its search's winner, except dqn/LunarLander, whose two trials tie and which keeps the shorter returns.
set -u
wanted=" $* "

search() { # ALGO/ENV TRIALS SEEDS OVERRIDE...
  local pair=$1 trials=$2 seeds=$3
  shift 3
  [[ $wanted == "  " || $wanted == *" $pair "* ]] || return 0
  rlexp search "algo=${pair%/*}" "env=${pair#*/}" "search.trials=$trials" "search.seeds=$seeds" preset=none \
    search.space=none search.prune=false search.confirm_seeds=0 eval.every_steps=0 test.episodes=30 threads=1 \
    "jobs=${JOBS:-2}" "out=outputs/presets/$pair" resume=auto "$@"
}

scaled=(env.normalize_obs=true env.normalize_reward=true)

search ppo/CartPole 2 6 steps=100000 env.n_envs=8 algo.n_steps=32 algo.batch_size=256 algo.gamma=0.98 \
  algo.gae_lambda=0.8 algo.n_epochs=20,10 algo.learning_rate=lin_1e-3 algo.clip_range=lin_0.2
search a2c/CartPole 2 6 steps=400000 env.n_envs=16 env.normalize_reward=true algo.n_steps=16,32 \
  algo.learning_rate=lin_2e-3
search ppo/Acrobot 2 3 steps=250000 env.n_envs=8 "${scaled[@]}" algo.n_steps=256 algo.batch_size=128 \
  algo.gae_lambda=0.94 algo.learning_rate=lin_5e-4,lin_1e-3
search ppo/LunarLander 2 2 steps=500000 env.n_envs=16 "${scaled[@]}" algo.n_steps=256 algo.gamma=0.995,0.999 \
  algo.gae_lambda=0.98 algo.ent_coef=0.01 algo.batch_size=128 algo.learning_rate=lin_1e-3

pendulum=('algo.net_arch=[64,64]' algo.batch_size=128 algo.gamma=0.98 algo.learning_starts=1000)
search sac/Pendulum 2 8 steps=12000 "${pendulum[@]}" algo.tau=0.01 algo.learning_rate=2e-3,lin_3e-3
search td3/Pendulum 4 5 steps=14000 "${pendulum[@]}" algo.tau=0.02 algo.learning_rate=3e-3,lin_6e-3 \
  algo.noise.std=0.1,0.2
search sac/MountainCarContinuous 4 3 steps=40000 'algo.net_arch=[64,64]' algo.use_sde=true algo.batch_size=128 \
  algo.learning_starts=0 algo.train_freq=32 algo.gradient_steps=32 algo.tau=0.01 algo.gamma=0.9999 algo.ent_coef=0.1 \
  algo.log_std_init=-3.67,-2 algo.learning_rate=3e-4,lin_1e-3

cartpole=(steps=100000 env.n_envs=10 env.normalize_obs=true buffer.n_step=3 algo.batch_size=128)
cartpole+=(algo.learning_rate=lin_1e-3)
greedy=(algo.learning_starts=2000 algo.exploration_fraction=0.2 algo.exploration_final_eps=0.1)
search dqn/CartPole 2 8 "${cartpole[@]}" "${greedy[@]}" algo.gradient_steps=10 env.normalize_reward=true \
  algo.target_update_interval=500,1000
cartpole+=(algo.target_update_interval=1000)
search qrdqn/CartPole 2 6 "${cartpole[@]}" "${greedy[@]}" algo.n_quantiles=10 algo.gradient_steps=10,16
search rainbow/CartPole 2 5 "${cartpole[@]}" algo.learning_starts=10000 algo.gradient_steps=8 algo.n_atoms=21 \
  algo.v_min=0 algo.v_max=100 algo.noisy_std=0.5,0.25

control=(env.n_envs=4 algo.learning_starts=1000 algo.batch_size=128)
search dqn/LunarLander 2 2 "${control[@]}" steps=300000 'algo.net_arch=[128,128]' algo.gradient_steps=4 \
  algo.learning_rate=lin_1e-3 algo.gamma=0.995 algo.target_update_interval=1000 algo.exploration_fraction=0.15 \
  algo.exploration_final_eps=0.1 buffer.capacity=50000 buffer.n_step=8,12
control+=(env.normalize_obs=true algo.gradient_steps=8 algo.exploration_fraction=0.2)
quantiles=(steps=120000 algo.n_quantiles=10 buffer.n_step=3)
acrobot=("${control[@]}" algo.learning_rate=lin_1e-3 algo.exploration_final_eps=0.1 algo.target_update_interval=250,500)
search dqn/Acrobot 2 2 "${acrobot[@]}" steps=150000
search qrdqn/Acrobot 2 2 "${acrobot[@]}" "${quantiles[@]}" env.normalize_reward=true buffer.capacity=40000
car=("${control[@]}" algo.learning_rate=lin_2e-3 algo.exploration_final_eps=0.05 buffer.capacity=20000,40000)
car+=(algo.target_update_interval=600)
search dqn/MountainCar 2 3 "${car[@]}" steps=120000 env.normalize_reward=true buffer.n_step=3
