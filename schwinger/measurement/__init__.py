"""From stored steps to one judged result.

Data flows one way: steps → weights → series → improvers → Gamma method → guards → result. `pipeline` leads it through.
"""
