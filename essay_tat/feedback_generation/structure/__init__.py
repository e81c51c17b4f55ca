"""The discourse type of each sentence of an argumentative essay."""
