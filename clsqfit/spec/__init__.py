"""YAML, options and keywords in; one frozen spec out, which knows where each part was typed."""
