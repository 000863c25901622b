"""TEMPORARY."""

from t2t_lite.training import trainer

__all__: list[str] = []


def choose_threads(model: str | None, cluster: object) -> None:
    trainer.choose_threads(model)
