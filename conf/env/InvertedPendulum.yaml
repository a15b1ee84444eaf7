# Continuous control (mujoco extra)
id: InvertedPendulum-v5
