"""CtrlCoT itself, with one file for each part of the paper's §3."""
