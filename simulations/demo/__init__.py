"""A simulated federation of ten hospitals with Sjögren's patients. Nobody in it is real."""

from wardround.simulations.demo.exports import write_demo
from wardround.simulations.demo.patients import simulate

__all__ = ["simulate", "write_demo"]
