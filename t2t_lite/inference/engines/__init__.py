"""The engines that run a model on token ids: TensorFlow and CTranslate2."""
