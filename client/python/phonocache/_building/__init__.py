"""Builds of Python code: the side that brings the rows, and the workers. client/builder plans and stores."""
