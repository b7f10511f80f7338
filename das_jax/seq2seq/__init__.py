"""The sequence-to-sequence tasks of Pruthi et al. 2020: data, network, training and report."""
