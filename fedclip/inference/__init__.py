"""Using a trained model. Nothing here starts Flower or Ray."""
