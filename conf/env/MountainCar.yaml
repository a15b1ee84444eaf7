# Drive up a hill by rocking; 3 discrete actions
id: MountainCar-v0
