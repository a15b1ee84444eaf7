# Walk along a cliff; discrete observations, no time limit
id: CliffWalking-v1
