# Atari, from pixels (atari extra)
id: ALE/BeamRider-v5
