#!/usr/bin/env bash
# The searches that found conf/preset/tuned for the tasks of the benchmarks page. They use seeds from 1000.
#   bash benchmarks/search_presets.sh [ALGO/ENV ...]
set -u
wanted=" $* "

search() {
  local pair=$1; shift
  [[ $wanted == "  " || $wanted == *" $pair "* ]] || return 0
  rlexp search "algo=${pair%/*}" "env=${pair#*/}" preset=none search.space=none search.prune=false \
    search.confirm_seeds=0 eval.every_steps=0 test.episodes=30 threads=1 jobs="${JOBS:-2}" \
    "out=outputs/presets/$pair" resume=auto "$@"
}

bursts=(algo.train_freq=256 algo.target_update_interval=10 algo.learning_starts=1000 algo.batch_size=128)
cartpole=("${bursts[@]}" steps=60000 'algo.net_arch=[64,64]' algo.gradient_steps=64,128 buffer.capacity=20000,60000)
rates=algo.learning_rate=lin_1e-3,lin_2e-3,lin_4e-3
greedy=(algo.exploration_fraction=0.1,0.3 algo.exploration_final_eps=0.02,0.1)
search dqn/CartPole search.trials=14 search.seeds=6 "${cartpole[@]}" $rates "${greedy[@]}" algo.gamma=0.98,0.99,0.995
search qrdqn/CartPole search.trials=5 search.seeds=5 "${cartpole[@]}" $rates "${greedy[@]}" algo.n_quantiles=10
search rainbow/CartPole search.trials=4 search.seeds=4 "${cartpole[@]}" $rates algo.n_atoms=21 \
  algo.v_min=0 algo.v_max=100

spaced=(algo.train_freq=4 env.n_envs=4 algo.gradient_steps=8 algo.learning_starts=1000 algo.batch_size=128)
control=("${spaced[@]}" steps=120000 'algo.net_arch=[64,64]' env.normalize_obs=true $rates)
control+=(algo.target_update_interval=250,600 buffer.capacity=20000,100000 algo.exploration_fraction=0.2)
control+=(algo.exploration_final_eps=0.02,0.1)
for env in Acrobot MountainCar; do
  search dqn/$env search.trials=6 search.seeds=3 "${control[@]}" algo.gamma=0.98,0.99
  search qrdqn/$env search.trials=5 search.seeds=3 "${control[@]}" algo.gamma=0.98,0.99 algo.n_quantiles=10
done
search dqn/LunarLander search.trials=5 search.seeds=2 "${spaced[@]}" steps=200000 'algo.net_arch=[128,128]' \
  algo.learning_rate=lin_1e-3,lin_2e-3 algo.gamma=0.99,0.995 algo.target_update_interval=250,600 \
  buffer.capacity=100000 algo.exploration_fraction=0.15 algo.exploration_final_eps=0.05,0.1

scaled=(env.normalize_obs=true env.normalize_reward=true)
search ppo/CartPole search.trials=4 search.seeds=5 steps=80000 env.n_envs=8 algo.n_steps=32 algo.batch_size=256 \
  algo.gamma=0.98 algo.gae_lambda=0.8,0.95 algo.n_epochs=10,20 algo.learning_rate=lin_1e-3 algo.clip_range=lin_0.2
search a2c/CartPole search.trials=4 search.seeds=5 steps=400000 env.n_envs=16 env.normalize_reward=true \
  algo.n_steps=16,32 algo.learning_rate=lin_1e-3,lin_2e-3
search ppo/Acrobot search.trials=4 search.seeds=3 steps=250000 env.n_envs=8 "${scaled[@]}" algo.n_steps=128,256 \
  algo.batch_size=128 algo.gae_lambda=0.94 algo.learning_rate=lin_5e-4,lin_1e-3
search ppo/Pendulum search.trials=5 search.seeds=3 steps=150000 env.n_envs=8 "${scaled[@]}" algo.n_steps=256 \
  algo.gamma=0.9,0.95 algo.learning_rate=lin_1e-3,lin_2e-3 algo.batch_size=64,128
search ppo/LunarLander search.trials=4 search.seeds=2 steps=500000 env.n_envs=16 "${scaled[@]}" algo.n_steps=256 \
  algo.gamma=0.995,0.999 algo.gae_lambda=0.98 algo.ent_coef=0.01 algo.batch_size=128 \
  algo.learning_rate=lin_1e-3,lin_2e-3

pendulum=('algo.net_arch=[64,64]' algo.batch_size=128 algo.gamma=0.98,0.99 algo.learning_rate=3e-3,lin_3e-3,lin_6e-3)
search sac/Pendulum search.trials=6 search.seeds=4 steps=10000 "${pendulum[@]}" algo.tau=0.005,0.02
search td3/Pendulum search.trials=6 search.seeds=4 steps=14000 "${pendulum[@]}" algo.tau=0.02 algo.learning_starts=1000 \
  algo.noise.type=normal algo.noise.std=0.1,0.2
search sac/MountainCarContinuous search.trials=4 search.seeds=3 steps=40000 'algo.net_arch=[64,64]' algo.use_sde=true \
  algo.batch_size=128 algo.learning_starts=0 algo.train_freq=32 algo.gradient_steps=32 algo.tau=0.01 algo.gamma=0.9999 \
  algo.ent_coef=0.1 algo.log_std_init=-3.67,-2 algo.learning_rate=3e-4,lin_1e-3
