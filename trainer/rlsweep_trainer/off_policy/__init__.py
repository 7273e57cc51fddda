"""Learning from replayed experience: the replay, and the one actor-critic that every such algorithm configures."""
