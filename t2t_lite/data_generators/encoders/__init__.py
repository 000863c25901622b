"""Between raw values and ids or arrays. T2T's own encoders are in `text_encoder`."""
