# Continuous control (mujoco extra)
id: HumanoidStandup-v5
