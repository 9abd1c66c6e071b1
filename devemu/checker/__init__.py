"""Judges what cores have executed."""
