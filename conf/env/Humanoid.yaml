# Continuous control (mujoco extra)
id: Humanoid-v5
