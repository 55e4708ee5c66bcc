"""One replica and its training step. Only `messages` needs Flower, and nothing needs Ray or PyAV."""
