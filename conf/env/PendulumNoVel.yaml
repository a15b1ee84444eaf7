# Pendulum without its velocity, for a policy with a memory
id: rlexp.tasks.no_velocity:PendulumNoVel-v1
