"""PyMC models, their sampling, and the posterior that results.

``posterior`` and the modules under it do not import PyMC, so a saved posterior loads quickly.
"""
