"""Figures. Each function takes computed results and axes, and runs nothing."""
