"""The Flower ClientApp: one replica on one device."""
