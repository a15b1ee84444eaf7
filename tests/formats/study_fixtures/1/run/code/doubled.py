import gymnasium


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward
