# Swing two links above a line; 3 discrete actions
id: Acrobot-v1
