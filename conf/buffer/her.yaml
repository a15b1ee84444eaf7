# Replay that relabels rows with goals that were achieved later (goal environments)
defaults:
  - /base/replay
_target_: rlexp.buffers.hindsight.HindsightReplay
goal_selection_strategy: future  # any later step of the episode; final is its last
n_sampled_goal: 4                # relabelled rows in a batch for each real one
longest_episode: 1000            # a longer one is stored and relabelled in pieces of this many steps
