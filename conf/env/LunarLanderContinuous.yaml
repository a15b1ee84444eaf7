# Land a rocket; continuous actions (box2d extra)
id: LunarLanderContinuous-v3
