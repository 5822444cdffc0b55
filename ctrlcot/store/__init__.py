"""What is kept on disk: records, digests, the content cache and the stages' outputs."""
