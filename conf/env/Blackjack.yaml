# The card game; tuple observations
id: Blackjack-v1
