"""A Flower Grid over ZeroMQ connections that stay open for the whole run."""
