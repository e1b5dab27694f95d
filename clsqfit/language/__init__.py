"""The one grammar for terms, constraints, filters and checks. Text is parsed, never run."""
