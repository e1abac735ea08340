"""A seeded school system that writes the files of the Eedi challenge, and the truth behind them."""

from pipeline.data.simulate.export import Simulation, simulate

__all__ = ["Simulation", "simulate"]
