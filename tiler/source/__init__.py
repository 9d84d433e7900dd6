"""Operators as their authors wrote them, in C++: built with g++, run on the CPU, and judged."""
