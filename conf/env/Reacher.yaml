# Continuous control (mujoco extra)
id: Reacher-v5
