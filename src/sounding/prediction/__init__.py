"""Methods that push a posterior through a simulator."""
