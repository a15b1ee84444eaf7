# Continuous control (mujoco extra)
id: HalfCheetah-v5
