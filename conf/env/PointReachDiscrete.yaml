# Move a point to a goal, for a sparse reward; discrete actions
id: rlexp.tasks.point_reach:PointReachDiscrete-v0
