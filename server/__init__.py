"""The Flower ServerApp: it reads the videos and feeds the rounds of the strategy."""
