"""Kogut-Susskind fermions."""
