"""Reinforcement learning in JAX that trains thousands of seeds at once.

`__init__.pyi` lists the public names. Each loads on first use, so importing jaxrl is instant and changes nothing.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
