"""ASAP-AES and ASAP++. The builder is imported on first use, because `datasets` is slow to import."""

from typing import Any

from data_tat.extras import require_extra

__all__ = ["Asap", "export_parquet", "load_asap"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("datasets", extra="datasets")
    from datasets_asap import builder

    return getattr(builder, name)
