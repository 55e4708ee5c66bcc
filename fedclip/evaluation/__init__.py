"""Scoring a model on labelled videos."""
