# Cross slippery ice; discrete observations
id: FrozenLake-v1
