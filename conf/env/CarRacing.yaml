# Drive a track from pixels; continuous actions (box2d extra)
id: CarRacing-v3
