# Taxi, keeping to the actions that its mask allows
id: Taxi-v4
action_masks: true
