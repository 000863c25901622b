"""The most floating-point operations a second that TensorFlow gets out of this machine."""

import json
import sys
import timeit

import t2t_lite

SIDE = 2048


def main(precision: str) -> None:
    t2t_lite.configure(batched=True)

    import tensorflow as tf

    from t2t_lite.models.replicas import Replicas

    replicas, matrix = Replicas(), tf.cast(tf.random.normal([SIDE, SIDE]), precision)

    def multiply() -> None:
        replicas.map(lambda _: float((matrix @ matrix)[0, 0]), range(replicas.count))

    seconds = min(timeit.repeat(multiply, number=1, repeat=15))
    print(json.dumps({"speed": replicas.count * 2 * SIDE**3 / seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
