# Carry a passenger across a grid; discrete observations
id: Taxi-v4
