"""The main job. It stands apart so that `optmdp --help` can show it without loading anything."""

MDP = "FrozenLake-v1:horizon=8,is_slippery=false"
ADVERSARY = "switching"
LEARNER = "logdet-ftrl"
AGENT_LEARNER = "tracker"
EPISODES = 100_000
VERIFY_MDP = "random"
ATTACK_MDP = "random"
ATTACK_EPISODES = 10_000
