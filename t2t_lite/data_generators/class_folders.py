"""The `class_folders` problem: images or recordings in one folder per class."""

from t2t_lite.data_generators.user_data.class_folders import ClassFolders, Folder

__all__ = ["ClassFolders", "Folder"]
