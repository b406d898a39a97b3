from tests.reading.fixtures import examples, pairs, read

__all__ = ["examples", "pairs", "read"]
