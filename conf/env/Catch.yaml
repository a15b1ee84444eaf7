# Catch a falling ball from pixels; discrete actions
id: rlexp.tasks.catch:Catch-v0
