# TEMPORARY
from t2t_lite.data_generators.datagen_config import DatagenConfig

Overrides = DatagenConfig
