"""Telling what a file is, and decoding images and documents."""
