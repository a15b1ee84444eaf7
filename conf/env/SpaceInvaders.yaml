# Atari, from pixels (atari extra)
id: ALE/SpaceInvaders-v5
