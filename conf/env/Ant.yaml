# Continuous control (mujoco extra)
id: Ant-v5
