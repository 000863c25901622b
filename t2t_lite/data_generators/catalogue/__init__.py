"""The problems that come with the toolkit: public data sets and synthetic tasks."""
