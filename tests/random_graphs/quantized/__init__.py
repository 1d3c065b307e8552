"""Quantized random graphs, whose ops must give the same integers in litesmith and in each runtime."""
