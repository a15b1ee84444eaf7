# Reach, touch, grasp and deliver a parcel, under a curriculum; continuous actions
id: rlexp.tasks.courier:Courier-v0
curriculum: {}  # on, with its defaults
