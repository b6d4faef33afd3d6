"""Estimators of the population: visits in, an Estimate out."""
