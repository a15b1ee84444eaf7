# Atari, from pixels (atari extra)
id: ALE/Pong-v5
