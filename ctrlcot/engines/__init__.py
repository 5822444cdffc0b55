"""Generation behind one interface: transformers, vLLM or an OpenAI-compatible server."""
