"""Token pruning, and Logic-Preserving Distillation of the pruner (§3.3, Appendix C)."""
