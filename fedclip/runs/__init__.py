"""Run folders, and starting Flower to train them."""
