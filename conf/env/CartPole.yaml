# Balance a pole; 2 discrete actions
id: CartPole-v1
