# Walk on two legs; continuous actions (box2d extra)
id: BipedalWalker-v3
