"""Checking policies and the protocol over many schedules."""
