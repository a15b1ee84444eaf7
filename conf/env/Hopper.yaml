# Continuous control (mujoco extra)
id: Hopper-v5
