# Drive up a hill by rocking; continuous actions
id: MountainCarContinuous-v0
