"""The checks that one core can make by itself. Those between cores are in host/races."""
