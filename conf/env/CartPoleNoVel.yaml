# CartPole without its velocities, for a policy with a memory
id: rlexp.tasks.no_velocity:CartPoleNoVel-v1
