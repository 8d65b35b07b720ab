"""Deskinlet's speed and memory, each as a ratio taken in one run. From the top folder: python -m contrib.benchmarks"""
