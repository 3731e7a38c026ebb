"""Reaching a board: this machine, or another by ssh or adb."""
