"""Serves a model over HTTP, with a page to try it on.

t2t-server --output_dir=DIR [--port=8501]

Clients must send an API key if there is one in --api_key_file, or else in T2T_LITE_API_KEY.
"""

import dataclasses
import os
from typing import Any

import t2t_lite
from t2t_lite.bin import model_flags
from t2t_lite.bin.command import Command
from t2t_lite.data_generators.sources.lines import read_lines
from t2t_lite.serving import server
from t2t_lite.serving.limits import Limits

command = Command("t2t-server", __doc__)
model_flags.define_loading(command)
model_flags.define_constraints(command)
command.text("host", "The address to listen on; 0.0.0.0 is open to other machines.", "127.0.0.1")
command.integer("port", "The port to listen on. 0 picks a free one.", 8501, least=0)
command.text("api_key_file", "A file that holds the API key.")
for _limit in dataclasses.fields(Limits):
    command.integer(_limit.name, _limit.metadata["help"], getattr(Limits, _limit.name))


def main(flags: Any) -> None:
    settings = model_flags.settings(flags)
    limits = Limits(**{field.name: flags[field.name].value for field in dataclasses.fields(Limits)})
    key = os.environ.get("T2T_LITE_API_KEY")
    if flags.api_key_file:
        key = "\n".join(read_lines(flags.api_key_file))
    server.check_setup(key := key and key.strip())
    with server.bind(flags.host, flags.port) as listener:  # A port in use is reported early.
        t2t_lite.configure(batched=True)
        model = model_flags.load(flags)
        server.run(server.create_app(model, settings, limits, api_key=key), listener, bool(key))


run = command.entry_point(main)

if __name__ == "__main__":
    run()
