# Atari, from pixels (atari extra)
id: ALE/Breakout-v5
