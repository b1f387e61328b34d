"""
Learning from a noisy teacher
=============================

Figure 4 of Sporre (1995): the phases of a binary perceptron whose teacher has a few more inputs.
"""

import jaxrs

net = jaxrs.models.BinaryPerceptron("frozen")
jaxrs.phase_diagram(net, alpha=(0.5, 3), temperature=(0, 1), gamma=0.999).plot()
jaxrs.trace(net, alpha=(0.5, 3), temperature=0, gamma=0.999).critical("spinodal")  # [1.19, 1.69]
