"""Carries mirrors across an air gap: `forge export` and `forge import`."""
