# Move a point to a goal, for a sparse reward; continuous actions
id: rlexp.tasks.point_reach:PointReach-v0
