# Atari, from pixels (atari extra)
id: ALE/Qbert-v5
