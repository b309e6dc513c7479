"""Masks secrets in whatever is logged or leaves the process."""

from gateway.masking.masker import MASK, MaskedStream, Masker

__all__ = ["MASK", "MaskedStream", "Masker"]
