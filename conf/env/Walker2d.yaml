# Continuous control (mujoco extra)
id: Walker2d-v5
