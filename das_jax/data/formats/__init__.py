"""Readers, one module a file format. Each gives a stream of rows."""
