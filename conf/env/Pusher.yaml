# Continuous control (mujoco extra)
id: Pusher-v5
