# Atari, from pixels (atari extra)
id: ALE/Seaquest-v5
