"""The replica calculation for a network: its two terms, its outputs and its special states."""
