"""An adapter for a Keras optimizer that a user has registered."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from t2t_lite import registry
from t2t_lite.errors import UserError
from t2t_lite.hparams import HParams
from t2t_lite.optimizers.optimizer import Gradients, Optimizer


def optimizer_class(name: str) -> type[Optimizer]:
    entry = registry.OPTIMIZERS[name]
    return entry if isinstance(entry, type) and issubclass(entry, Optimizer) else _FromKeras


class _FromKeras(Optimizer):
    """Wraps a registered Keras optimizer class, or a function from the hparams to an instance.

    The schedule sets its learning rate. Its variables are the slots, in their order.
    """

    def __init__(self, hparams: HParams, weights: Mapping[str, tf.Variable]) -> None:
        super().__init__(hparams, weights)
        name, entry = hparams.optimizer, registry.OPTIMIZERS[hparams.optimizer]
        if tf.distribute.has_strategy():  # It would sum our gradients over the devices again.
            raise UserError(
                f"The optimizer {name} is a Keras optimizer, and works on one device. Use one."
            )
        self._inner = entry() if isinstance(entry, type) else entry(hparams)
        if not isinstance(self._inner, keras.optimizers.Optimizer):
            raise UserError(f"The optimizer {name} is {self._inner!r}. Return a Keras optimizer.")
        if not isinstance(self._inner.learning_rate, keras.Variable):
            raise UserError(f"{name} has a schedule of its own. Use learning_rate_schedule.")
        self._inner.build(list(weights.values()))
        self.slots = {f"keras/{i}": slot.value for i, slot in enumerate(self._inner.variables)}

    def apply(self, gradients: Gradients, learning_rate: tf.Tensor, step: tf.Tensor) -> None:
        self._inner.learning_rate.assign(learning_rate)
        self._inner.apply([gradients[name] for name in self.weights], list(self.weights.values()))
