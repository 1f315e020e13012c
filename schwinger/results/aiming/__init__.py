"""From what a run is for to how it samples, and for how long.

A pilot is a short run in a temporary folder, made once for each ensemble. What it finds is frozen and stored before the
first chain starts, so nothing is ever chosen by the data that it then averages.
"""
