"""Runs any quantities on any cells of any layers, within a budget. It names no score."""
