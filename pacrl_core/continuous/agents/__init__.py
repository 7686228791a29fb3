"""One file for each family of agents. `continuous.agent` says what an agent must provide."""
