"""The loaded model that users hold: text in, text out."""
