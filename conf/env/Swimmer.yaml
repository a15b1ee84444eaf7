# Continuous control (mujoco extra)
id: Swimmer-v5
