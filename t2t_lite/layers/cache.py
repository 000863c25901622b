"""TEMPORARY."""

from t2t_lite.layers.kv_cache import KVCache

__all__: list[str] = []
_KEPT = KVCache
