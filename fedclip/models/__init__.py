"""Networks, their weights and the model file. Imports neither Flower, Ray nor PyAV."""
