"""The engines that run a model on token ids: TensorFlow, CTranslate2 and NumPy."""
