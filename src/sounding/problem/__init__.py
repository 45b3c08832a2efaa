"""The five ideas in which every problem is stated."""
