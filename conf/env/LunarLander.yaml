# Land a rocket; 4 discrete actions (box2d extra)
id: LunarLander-v3
