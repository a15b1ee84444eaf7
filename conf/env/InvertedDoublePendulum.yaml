# Continuous control (mujoco extra)
id: InvertedDoublePendulum-v5
