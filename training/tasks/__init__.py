"""Training objectives: entailment for the cross-encoder; contrastive learning and head fitting for the bi-encoder."""
