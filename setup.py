"""For tools that still call setup.py, Beam's --setup_file among them. See pyproject.toml."""

from setuptools import setup

setup()
